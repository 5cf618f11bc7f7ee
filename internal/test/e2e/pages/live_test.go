package pages_test

import (
	"net/http"
	"testing"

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

func TestTheKillSwitch(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	const banner, lookUp = "#banner [role=alert]", `{"order_id":"A-1"}`
	b, member := tabOf(t, w, w.Owner), tabOf(t, w, w.Owner.Invite("max@acme.example", "member"))
	member.open("/delegations")
	b.open("/activity")
	b.click("#stop")
	Equal(t, "before it is confirmed", agent.Propose("orders.get", lookUp).State, action.Succeeded)
	b.follow("#stop-confirm")
	Equal(t, "the page", eval[string](b, "location.pathname"), "/activity")
	Contains(t, b.text(banner), "kill switch is on", OwnerEmail)
	Equal(t, "while it is on", agent.Propose("orders.get", lookUp).State, action.Denied)

	member.until(find(banner))
	Equal(t, "a member can lift it", member.has(".lift"), false)

	b.open("/people")
	b.follow(".lift")
	Equal(t, "the banner", b.has(banner), false)
	Equal(t, "once it is lifted", agent.Propose("orders.get", lookUp).State, action.Succeeded)
}
