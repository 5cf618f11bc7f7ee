package pages_test

import (
	"strings"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	// planted makes an element if it is ever taken for markup: in text, an attribute, a text box or the title.
	planted = `'"></textarea></title><img src=x data-planted>`
	// turning is a right-to-left override, a right-to-left isolate and a zero-width space.
	turning = "\u202e\u2067\u200b"
)

// staysText checks the page, and that it does show what was written in each of the given places.
func (b *tab) staysText(places string) {
	b.t.Helper()
	page := eval[string](b, "location.pathname")
	if b.has("[data-planted]") {
		b.t.Errorf("%s: text became an element", page)
	}
	html := b.html()
	if at := strings.IndexAny(html, turning); at >= 0 {
		b.t.Errorf("%s: a hidden character is left as it is: …%+q", page, html[max(at-200, 0):at+3])
	}
	// JSON has a backslash before a quote.
	shown := strings.ReplaceAll(eval[string](b, "document.body.textContent"), `\"`, `"`)
	for place := range strings.FieldsSeq(places) {
		if want := place + ":" + planted; !strings.Contains(shown, want+"U+202EU+2067U+200B") && !strings.Contains(shown, want+`\u202e\u2067\u200b`) {
			b.t.Errorf("%s does not show the %s in full:\n%s", page, place, strings.Join(strings.Fields(shown), " "))
		}
	}
}

func TestWhatAgentsAndServicesWriteStaysText(t *testing.T) {
	t.Parallel()
	s := newScene(t, planted+turning)
	const ofRefund, ofMail = "summary name value deep claim context", "display subject body"
	places := map[string]string{
		"/inbox": ofRefund + " todo", "/inbox/" + s.refund: ofRefund, "/inbox/" + s.mail: ofMail, "/inbox/" + s.task: "todo details",
		"/inbox/" + s.refund + "/edit": "summary name value deep", "/inbox/" + s.refund + "/edit?as=json": "name value deep",
		"/inbox/" + s.mail + "/edit": "subject body", "/inbox/review?id=" + s.refund + "&id=" + s.mail: ofRefund + " " + ofMail,
		"/activity/" + s.refund: ofRefund, "/activity/" + s.mail: ofMail, "/activity/" + s.task: "todo details",
		"/activity/" + s.invalid: "action", "/activity/" + s.misfit: "unknown", "/activity/" + s.failed: "error", "/activity/" + s.answer: "result",
		"/delegations/" + s.agent.Delegation: "summary todo action", "/agents/support": "summary todo action", "/dead-letter": "error",
		"/inbox/" + s.overwrite: "field listed before after", "/activity/" + s.lookup: "field listed before",
		"/policy/explain?trace_id=" + s.refund: "summary name value deep", "/policy/explain?trace_id=" + s.invalid: "action",
	}
	for _, path := range s.pages() {
		places[path] += ""
	}
	b := tabOf(t, s.World, s.Owner)
	for path, shown := range places {
		b.open(path)
		b.staysText(shown)
	}

	// These are only reached through a form.
	b.open("/inbox/" + s.refund + "/edit")
	b.fill(amountBox, "5")
	b.follow("#preview")
	b.staysText(ofRefund)
	b.open("/inbox/" + s.refund)
	b.follow("#reveal")
	b.staysText(ofRefund)
	b.follow(reject)
	Contains(t, b.text(notice), planted)
	b.staysText("summary")

	// The live list is put together by script.
	later := s.agent.Propose("tasks.create", `{"title":`+quote("later:"+planted+turning)+`}`).TraceID
	b.until(find(`#list a[href$="` + later + `"]`))
	b.staysText("later")
}
