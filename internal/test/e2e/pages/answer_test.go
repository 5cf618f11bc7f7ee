package pages_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	approve   = "button[name=answer][value=approve]"
	reject    = "button[name=answer][value=reject]"
	amountBox = `[name="money:/amount"]`
	notice    = "main > [role=status]"
	alert     = "main > [role=alert]"
)

func tickOf(id string) string { return "#list input[value=" + quote(id) + "]" }

func TestApprove(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	first, second := refund(agent, "A-1"), refund(agent, "A-2")
	b := newTab(t, w)
	b.open("/inbox/" + second)
	b.fill("[name=email]", OwnerEmail)
	b.fill("[name=password]", Password)
	b.pressToLoad(kb.Enter)
	Contains(t, b.text("article"), "Refund order A-2", "$19.99", "floor.money", OwnerEmail)

	b.follow(approve)
	Contains(t, b.text(notice), "Approved: Refund order A-2")
	agent.Await(second, action.Succeeded)
	Equal(t, "calls", len(w.Shop.Calls("/refunds")), 1)
	Equal(t, "the other request", agent.Status(first).State, action.Held)
	Contains(t, b.text("article"), "Refund order A-1")
}

func TestRejectWithANoteOnAPhone(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := refund(agent, "A-1")
	b := tabOf(t, w, w.Owner)
	b.resize(390)
	b.open("/inbox")
	b.follow(`#list a[href$="` + id + `"]`)
	b.fill("#answer [name=note]", "Ask for a photo")
	b.follow(reject)
	Contains(t, b.text(notice), "Rejected")
	Contains(t, agent.Await(id, action.Rejected).Explanation, "Ask for a photo")
	Equal(t, "calls", len(w.Shop.Calls("/refunds")), 0)
}

func TestAnEditKeepsTheBytesOfWhatWasNotChanged(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	b := tabOf(t, w, w.Owner)
	const parameters = `{"amount":1999,"big":9007199254740993,"card":"` + cardNumber + `","crlf":"a\r\nb\rc","currency":"USD","empty":"",` +
		`"exact":1.10,"hidden":"a` + "\u202e\u200b\u00a0\U000e0041" + `\u0000\tb","lines":"\n one\ntwo \n","list":[1e2,null,{"a":"\r\n"}],` +
		`"markup":"</textarea>&amp;\\n","number":"007","order_id":"A-1"}`
	for i, whole := range []bool{false, true} {
		id := agent.Propose("payments.refund", parameters).TraceID
		b.open("/inbox/" + id)
		b.follow("#edit")
		if whole {
			b.follow("#as-json")
			eval[string](b, find(`[name="json:"]`)+".value = "+find(`[name="json:"]`)+`.value.replace("1999", "500")`)
		} else {
			b.fill(amountBox, "5,00")
			b.follow("#preview")
			Contains(t, b.text(alert), `"amount" cannot be read`)
			b.fill(amountBox, "5")
		}
		b.follow("#preview")
		Contains(t, b.text("article"), "$5.00")
		Equal(t, "before the approval", agent.Status(id).State, action.Held)
		b.follow(approve)
		Equal(t, "edited", agent.Await(id, action.Succeeded).Edited, true)
		Equal(t, "what was sent", w.Shop.Calls("/refunds")[i].Body, strings.Replace(parameters, "1999", "500", 1))
	}
}

func TestAnsweringByKeyboardAlone(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	var ids []string
	for _, order := range []string{"A-1", "A-2", "A-3", "A-4", "A-5"} {
		ids = append(ids, refund(agent, order))
	}
	b := tabOf(t, w, w.Owner)
	b.open("/inbox")
	b.pressToLoad("j")
	Contains(t, b.text("article"), "A-2")
	b.pressToLoad("k")
	b.press("a")
	Equal(t, "after A alone", agent.Status(ids[0]).State, action.Held)
	b.pressToLoad(kb.Enter)
	agent.Await(ids[0], action.Succeeded)

	// The note is full of shortcuts, none of which may fire.
	b.pressToLoad("r" + "jake, be exact" + kb.Enter)
	Equal(t, "the note", w.Owner.Card(ids[1]).Note, "jake, be exact")
	agent.Await(ids[1], action.Rejected)

	b.pressToLoad("e")
	b.until(`document.activeElement.name === "money:/amount"`)
	b.press(kb.Home + kb.Delete + kb.Delete + "1")
	b.pressToLoad(kb.Enter, chromedp.ModifierCtrl)
	b.pressToLoad("a" + kb.Enter)
	agent.Await(ids[2], action.Succeeded)
	Contains(t, w.Shop.Calls("/refunds")[1].Body, `"amount":199,`)

	b.pressToLoad("xj")
	b.pressToLoad("xb")
	b.pressToLoad("a" + kb.Enter)
	agent.Await(ids[3], action.Succeeded)
	agent.Await(ids[4], action.Succeeded)
	Contains(t, b.text("main"), "Approved 2 requests", "Nothing is waiting")
}

func TestSensitiveValuesAreMaskedUntilTheClick(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	person := visitorOf(s.World, s.Owner)
	for _, path := range append(s.pages(), "/inbox/"+s.refund+"/edit?as=json", "/activity/"+s.refund, "/activity/export") {
		Lacks(t, person.get(path).want(http.StatusOK).body, cardNumber)
	}
	b := tabOf(t, s.World, s.Owner)
	b.open("/inbox/" + s.refund)
	b.follow("#reveal")
	Contains(t, b.text("article"), cardNumber)
	Contains(t, s.Owner.Story(s.refund), "request.revealed")
	Equal(t, "the request", s.agent.Status(s.refund).State, action.Held)

	Lacks(t, person.get("/inbox/"+s.refund).body, cardNumber)
	b.follow(approve)
	s.agent.Await(s.refund, action.Succeeded)
	Lacks(t, b.html(), cardNumber)
}

func TestAnOwnerWhomARuleDoesNotNameCanOnlyReject(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "rules:\n", "rules:\n  - {name: large, actions: [payments.refund], then: hold, approvers: [[cfo@acme.example]]}\n"))
	agent := w.Owner.Delegate("trusted")
	id := refund(agent, "A-1")
	b := tabOf(t, w, w.Owner)
	b.open("/inbox/" + id)
	Contains(t, b.text("article"), "Nobody could approve this", "You can only reject it")
	Equal(t, "a way to approve", b.has(approve) || b.has("#edit"), false)
	b.follow(reject)
	agent.Await(id, action.Rejected)
}
