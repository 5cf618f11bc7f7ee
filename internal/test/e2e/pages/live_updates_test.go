package pages_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheListIsLiveAndTheOpenCardStays(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	b := tabOf(t, w, w.Owner)
	b.open("/inbox")
	first := refund(agent, "A-1")
	b.until(find(tickOf(first)) + ` && document.readyState === "complete"`)

	eval[bool](b, "window.card = "+find("article")+", true")
	second := refund(agent, "A-2")
	b.fill("#answer [name=note]", "half a thought")
	b.until(find(tickOf(second)))
	Equal(t, "the note in hand", eval[string](b, "document.activeElement.value"), "half a thought")

	// Someone else answers the open card. The next must not slide under this person's finger.
	b.click(tickOf(second))
	w.Owner.Answer(first, "reject").Want(http.StatusOK)
	b.until("!" + find(tickOf(first)))
	Equal(t, "the same card, with no reload", eval[bool](b, "window.card === "+find("article")), true)
	Contains(t, b.text("article"), "A-1", "no longer waiting")
	Equal(t, "the tick is kept", b.has(tickOf(second)+":checked"), true)
	Equal(t, "the focus is kept", b.has(tickOf(second)+":focus"), true)

	b.follow(approve)
	Equal(t, "a late answer is refused", b.has(alert), true)
	Equal(t, "the next request", agent.Status(second).State, action.Held)
	Equal(t, "calls", len(w.Shop.Calls("/refunds")), 0)
}

func TestTheDeadLetterIsLiveAndTakesNotes(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := failedRefund(w, agent, "A-1")
	stalled, release := Stall(t)
	w.Shop.Next("/refunds", func(reply http.ResponseWriter, r *http.Request) {
		stalled(discard{}, r)
		Respond(http.StatusBadRequest, `{"error":"still no"}`)(reply, r)
	})
	b := tabOf(t, w, w.Owner)
	b.open("/dead-letter")
	b.fill("[name=note]", "The bank is back")
	Lacks(t, b.html(), cardNumber)
	b.follow(`button[formaction$="/reveal"]`)
	Contains(t, b.text("article"), cardNumber)
	b.follow("article button.primary")
	Contains(t, b.text("main"), "Sent to be tried again: Refund order A-1", "Nothing has gone wrong")
	release()
	b.until(find("article") + `.innerText.includes("still no")`)
	Contains(t, b.text("article"), "Try 2: ", "The bank is back", OwnerEmail+", who retried it")

	// A note in hand outlives the card that it was typed on.
	b.fill("[name=note]", "Paid by cheque")
	w.Owner.Post("/v1/dead-letter/"+id+"/dismiss", "").Want(http.StatusOK)
	b.until(find(".gone"))
	b.follow(`button[formaction$="/done"]`)
	Contains(t, b.text("main"), "“Refund order A-1", OwnerEmail, "Paid by cheque")
}

type discard struct{ http.ResponseWriter }

func (discard) Header() http.Header         { return http.Header{} }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

func TestADelegationsPageIsLiveAndKeepsWhatIsTyped(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	b := tabOf(t, w, w.Owner)
	b.resize(390)
	b.open("/delegations/" + agent.Delegation)
	top := func(selector string) float64 { return eval[float64](b, find(selector)+".offsetTop") }
	Equal(t, "spend, settings, then the timeline", top("#spend") < top("#settings") && top("#settings") < top("#timeline"), true)
	b.fill("[name=cap]", "7")
	id := refund(agent, "A-1")
	b.until(find("h1") + `.innerText.includes("Waiting on you")`)
	w.Owner.Approve(id)
	b.until(find("#spend") + `.innerText.includes("$19.99") && ` + find("#timeline") + `.innerText.includes("Done")`)
	Equal(t, "the field in hand", b.value(":focus"), "7")

	w.Clock.Advance(13 * time.Hour)
	b.until(find("#signed-out:not([hidden])"))
}

func TestTheOpenCardLearnsOfARepeat(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	b := tabOf(t, w, w.Owner)
	b.open("/inbox/" + refund(agent, "A-1"))
	Lacks(t, b.text("article"), "repeat")
	refundOf(agent, "A-1", 5)
	b.until(find("#similar") + `.innerText.includes("Refund order A-1, $0.05")`)
	Contains(t, b.text("#similar"), "Waiting", "has the same record")
}
