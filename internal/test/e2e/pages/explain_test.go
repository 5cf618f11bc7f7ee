package pages_test

import (
	"net/http"
	"testing"
	"time"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheShadowReport(t *testing.T) {
	t.Parallel()
	w := Start(t, widerFile(t))
	agent, owner := w.Owner.Delegate("support"), visitorOf(w, w.Owner)
	Contains(t, owner.get("/policy/shadow").body, "Nothing to report", "Watch notes")
	id := agent.Propose("notes.create", `{"text":"one"}`).TraceID
	page := owner.get("/policy/shadow").body
	Contains(t, page, "held 1 proposal<", "/activity/"+id)
	Lacks(t, page, "Nothing to report")

	w.Clock.Advance(25 * time.Hour)
	owner = visitorOf(w, w.SignIn(OwnerEmail, "acme"))
	Lacks(t, owner.get("/policy/shadow?days=1").want(http.StatusOK).body, id)
	Contains(t, owner.get("/policy/shadow?days=0").body, "a number of days")
}

func TestExplainingAProposal(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	owner := visitorOf(w, w.Owner)
	id := agent.Propose("payments.refund", `{"order_id":"A-1","amount":1999,"card":"`+cardNumber+`"}`).TraceID
	Contains(t, owner.get("/activity/"+id).body, `href="/policy/explain?trace_id=`+id)
	page := owner.get("/policy/explain?trace_id=" + id).want(http.StatusOK)
	Contains(t, page.body, `The floor</strong> <span class="badge warn">Held`, `Hard limits</strong> <span class="badge good">No objection`, "floor.money")
	Lacks(t, page.body, cardNumber)
	Lacks(t, owner.get("/policy/explain?trace_id=none").want(http.StatusNotFound).body, `id="explanation"`)

	before := trailRows(w)
	form := page.form("agent", "support", "action", "payments.refund", "parameters", `{"order_id":"A-1","amount":200000}`)
	Contains(t, owner.submit("/policy/explain", form).want(http.StatusOK).body, "Imagined", "Denied", "rule.big_refunds")
	Equal(t, "trail rows", trailRows(w), before)
	form.Set("parameters", "{oops")
	page = owner.submit("/policy/explain", form)
	Contains(t, page.body, "must be valid JSON")
	Equal(t, "the parameters", page.typed(), "{oops")
}
