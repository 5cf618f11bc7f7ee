package pages_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// review opens the editor and sends a text, with a browser's line ends.
func review(v *visitor, source string) reply {
	v.t.Helper()
	return v.submit("/policy", v.get("/policy").form("source", strings.ReplaceAll(source, "\n", "\r\n")))
}

// applying is what pressing Apply sends, with the given text in the editor.
func (r reply) applying(source string) url.Values {
	r.t.Helper()
	for _, element := range r.elements() {
		if element["id"] == "apply" {
			return r.form("apply", element["value"], "source", strings.ReplaceAll(source, "\n", "\r\n"))
		}
	}
	r.t.Fatalf("%s offers no Apply: %s", r.what, r.body)
	return nil
}

// typed is the text in the page's editor.
func (r reply) typed() string {
	page, err := html.Parse(strings.NewReader(r.body))
	Must(r.t, err)
	for node := range page.Descendants() {
		if node.Type == html.ElementNode && node.Data == "textarea" {
			return node.FirstChild.Data
		}
	}
	return ""
}

func versions(w *World) string { return w.Values(`SELECT COUNT(*) FROM versions`)[0] }

func withNotesHeld(w *World) string {
	return w.Fill(Edit(w.T, usualFile(w.T), "rules:\n", "rules:\n  - {name: check_notes, actions: [notes.create], then: hold}\n"))
}

func TestAChangeIsReviewedThenApplied(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	agent.Propose("notes.create", `{"text":"one"}`)
	owner, source := visitorOf(w, w.Owner), Edit(t, withNotesHeld(w), "cap: 500", "cap: 900")
	page := review(owner, source).want(http.StatusOK)
	Contains(t, page.body, `warn">Looser`, "$900", `good">Tighter`, "check_notes", "notes.create</bdi>, 1 time", "1 of 2 past verdicts")
	Equal(t, "versions after a review", versions(w), "1")

	edited := source + "# An afterthought.\n"
	page = owner.submit("/policy", page.applying(edited)).want(http.StatusConflict)
	Contains(t, page.body, "changed since its review")
	Equal(t, "the editor", page.typed(), edited)
	Equal(t, "versions after applying what was not reviewed", versions(w), "1")

	page = owner.get(owner.post("/policy", page.applying(edited)).location())
	Contains(t, page.body, "<bdi>Version 2 is in force.")
	Equal(t, "the file in force", page.typed(), edited)
	agent.Expect(action.Held, "rule.check_notes", "notes.create", `{"text":"two"}`)
	Contains(t, review(owner, edited).body, "nothing to apply")
}

func TestAReviewWarnsOfWhatPeopleRejected(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	w.Owner.Apply(withNotesHeld(w)).Want(http.StatusOK)
	w.Owner.Answer(agent.Propose("notes.create", `{"text":"one"}`).TraceID, "reject").Want(http.StatusOK)
	Contains(t, review(visitorOf(w, w.Owner), w.Fill(usualFile(t))).body, "A person rejected 1 of these")
}

func TestProblemsAndWarningsNameTheirLines(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	owner := visitorOf(w, w.Owner)
	broken := "\n" + Edit(t, withNotesHeld(w), "currency: USD}", "colour: '</textarea>'}")
	page := review(owner, broken)
	Contains(t, page.body, "1 problem", "Line 3.", "colour")
	Lacks(t, page.body, `id="apply"`)
	Equal(t, "the editor", page.typed(), broken)

	page = review(owner, Edit(t, withNotesHeld(w), "[notes.create], then: hold", "[notes.create], if: 'has(context.urgent)', then: hold")).want(http.StatusOK)
	Contains(t, page.body, `id="warnings"`, "rests on context", "<strong>Line ", "<pre><bdi>- {name: check_notes", `id="apply"`)

	foreign := Edit(t, withNotesHeld(w), "id: acme", "id: other")
	page = review(owner, foreign).want(http.StatusForbidden)
	Lacks(t, page.body, `id="apply"`)
	Equal(t, "the editor", page.typed(), foreign)
}

func TestAStaleEditorKeepsItsText(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	ada, source := visitorOf(w, w.Owner.Invite("ada@acme.example", "admin")), withNotesHeld(w)
	page := review(ada, source).want(http.StatusOK)
	w.Owner.Apply(w.Fill(Edit(t, usualFile(t), "cap: 500", "cap: 321"))).Want(http.StatusOK)

	page = ada.submit("/policy", page.applying(source))
	Contains(t, page.body, OwnerEmail+" applied version 2 while you were editing", "$321")
	Equal(t, "the editor", page.typed(), source)
	Equal(t, "versions", versions(w), "2")
	Contains(t, ada.get(ada.post("/policy", page.applying(source)).location()).body, "<bdi>Version 3 is in force.")
	Contains(t, ada.get("/policy/history").body, "<bdi>ada@acme.example</bdi> ·", "<bdi>"+OwnerEmail+"</bdi> ·")

	// Only an operator changes a connector.
	source = Edit(t, source, "deduplicates: 24h", "deduplicates: 12h")
	page = review(ada, source)
	Contains(t, page.body, "Only an operator can apply this")
	Lacks(t, page.body, `id="apply"`)
	form := review(visitorOf(w, w.Owner), source).applying(source)
	page = ada.submit("/policy", page.form("apply", form.Get("apply"), "source", source)).want(http.StatusForbidden)
	Equal(t, "the editor after a refusal", page.typed(), source)
	Equal(t, "versions", versions(w), "3")
}

func TestARollBackIsReviewed(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	w.Owner.Apply(withNotesHeld(w)).Want(http.StatusOK)
	owner := visitorOf(w, w.Owner)
	Lacks(t, owner.get("/policy/history/2").body, `id="roll-back"`)
	page := owner.submit("/policy", owner.get("/policy/history/1").form("roll_back", "1")).want(http.StatusOK)
	Contains(t, page.body, `warn">Looser`, "check_notes")
	Equal(t, "the editor", page.typed(), w.Fill(usualFile(t)))
	Equal(t, "versions after a review", versions(w), "2")

	owner.post("/policy", page.applying(page.typed())).want(http.StatusSeeOther)
	Equal(t, "versions", versions(w), "3")
	agent.Expect(action.Succeeded, "policy.write", "notes.create", `{"text":"one"}`)
	for _, path := range []string{"/policy/history/9", "/policy/history/first"} {
		owner.get(path).want(http.StatusNotFound)
	}
}

func TestAMemberOnlyReadsThePolicy(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	member, source := visitorOf(w, w.Owner.Invite("max@acme.example", "member")), withNotesHeld(w)
	page := member.get("/policy").want(http.StatusOK)
	Contains(t, page.body, "big_refunds")
	Lacks(t, page.body, "<textarea")
	form := review(visitorOf(w, w.Owner), source).applying(source)
	form.Set("csrf", page.form().Get("csrf"))
	Lacks(t, member.submit("/policy", form).want(http.StatusForbidden).body, `id="backtest"`)
	Equal(t, "versions", versions(w), "1")
}

func TestASuggestionIsAccepted(t *testing.T) {
	t.Parallel()
	w := Start(t, widerFile(t))
	path := "/policy/suggestions/" + suggest(w)
	owner, auditor := visitorOf(w, w.Owner), visitorOf(w, w.Owner.Invite("abe@acme.example", "auditor"))
	Contains(t, owner.get("/overview").body, `href="`+path+`"`)
	page := auditor.get(path).want(http.StatusOK)
	Contains(t, page.body, "allow_clerk_ledger_post", "ledger.post</bdi>, 10 times")
	Lacks(t, page.body, `id="accept"`)
	auditor.post(path+"/accept", page.form())
	Equal(t, "versions after an auditor accepts", versions(w), "1")

	Contains(t, owner.get(owner.post(path+"/accept", owner.get(path).form()).location()).body, "as part of version 2")
	w.Owner.NewAgent("clerk", "{}").Expect(action.Succeeded, "rule.allow_clerk_ledger_post", "ledger.post", `{"entry":11}`)
	Contains(t, owner.get("/activity").body, "Suggested rule accepted")
	Contains(t, owner.get(owner.get(path).location()).body, "accepted or dismissed already")
}

func TestThePolicyEditorNumbersItsLines(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	b := tabOf(t, w, w.Owner)
	b.open("/policy")
	b.fill("#source", strings.Repeat("# A line.\n", 300))
	eval[int](b, find("#source")+".scrollTop = 4000")
	b.until(find(".line-numbers") + ".scrollTop === 4000")
	Contains(t, b.text(".line-numbers"), "\n300\n301\n")
	height := func(selector string) string {
		return eval[string](b, "getComputedStyle("+find(selector)+").lineHeight")
	}
	Equal(t, "the height of a line", height(".line-numbers"), height("#source"))
}
