package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/admin"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// layers gives each layer's outcome in an explanation.
func layers(reply Reply) string {
	var said []string
	for _, finding := range As[admin.Explanation](reply).Layers {
		said = append(said, finding.Outcome)
	}
	return strings.Join(said, " ")
}

const notReached = " not_reached not_reached not_reached not_reached not_reached"

func TestAPastVerdictIsExplainedAsItWasGiven(t *testing.T) {
	t.Parallel()
	w := Start(t, withLookups(t, File))
	agent := w.Owner.Delegate("support")
	explain := func(id string) Reply { return w.Owner.Get("/v1/explain/" + id) }
	Equal(t, "too big", layers(explain(agent.Propose("payments.refund", `{"order_id":"W1","amount":100001}`).TraceID)), "passed hold deny passed hold deny")
	Equal(t, "invalid", layers(explain(agent.Propose("payments.refund", `{}`).TraceID)), "deny"+notReached)
	agent.Propose("orders.cancel", order)
	Equal(t, "a lookup", layers(explain(lookups(w)[0])), "passed"+notReached)

	id := agent.Propose("payments.refund", refund).TraceID
	w.Owner.Apply(w.Fill(Edit(t, withLookups(t, File), "cap: 500", "cap: 5"))).Want(200)
	w.Owner.Answer(id, "approve", editTo(`{"order_id":"W1","amount":7}`)).Want(200)
	Equal(t, "edited since", layers(explain(id).Want(200, `"amount":1999`, `"version":1`)), "passed hold passed passed hold passed")
}

func TestAnImaginedProposalLeavesNoTrace(t *testing.T) {
	t.Parallel()
	w := Start(t, withLookups(t, withIBAN(t, File)))
	agent, buyer := w.Owner.Delegate("support"), w.Owner.Delegate("buyer")
	w.Approved(agent, action.Succeeded, "messaging.send", mailTo("ann@customer.example"))
	before := w.Dump()
	imagine := func(name, parameters, more string) Reply {
		return w.Owner.Post("/v1/explain", fmt.Sprintf(`{"agent":"support","action":%q,"parameters":%s%s}`, name, parameters, more))
	}
	imagine("notes.create", note, "").Want(200, `"decision":"permit"`)
	imagine("messaging.send", mailTo("ann@customer.example"), "").Want(200, `"reason":"floor.first_message"`)
	imagine("messaging.send", mailTo("ann@customer.example"), `,"delegation":"`+agent.Delegation+`"`).Want(200, `"decision":"permit"`)
	Lacks(t, imagine("payments.refund", payout, "").Want(200, "floor.money").Body, iban)
	imagine("orders.cancel", order, `,"lookup":{"total":600,"customer":"Ann"}`).Want(200, `"reason":"budget.hard_stop"`)
	imagine("orders.put", order, `,"lookup":null`).Want(200, `"decision":"permit"`)
	imagine("no.such", `{}`, "").Want(200, "invalid.action")

	imagine("orders.cancel", order, "").Want(400, "has a lookup")
	imagine("notes.create", `[]`, "").Want(400)
	imagine("notes.create", note, `,"delegation":"`+buyer.Delegation+`"`).Want(400)
	w.Owner.Post("/v1/explain", `{"agent":"nobody","action":"notes.create","parameters":{}}`).Want(400)
	Equal(t, "the database is as it was", w.Dump() == before, true)
	Equal(t, "calls", len(w.Shop.Calls("/")), 0)
}

func TestAnExplanationHasTheEnginesWord(t *testing.T) {
	t.Parallel()
	w := Start(t, withEngine(File, "SHOP_URL/engine", "20s"))
	hold := Respond(200, `{"result":{"decision":"hold","reason":"look"}}`)
	w.Shop.Next("/engine", hold, hold)
	id := w.Owner.Delegate("support").Propose("notes.create", note).TraceID
	want := strings.Repeat("passed ", 6) + "hold"
	Equal(t, "past", layers(w.Owner.Get("/v1/explain/"+id)), want)
	Equal(t, "imagined", layers(w.Owner.Post("/v1/explain", `{"agent":"support","action":"notes.create","parameters":{}}`)), want)
}

func TestTheShadowReportSaysWhatEachRuleWouldHaveDone(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "rules:\n", `rules:
  - {name: no_notes, actions: [notes.create], then: deny, shadow: true}
  - {name: ask, actions: [payments.refund], then: hold, shadow: true}
  - {name: cheap, actions: [addresses.verify], then: permit, shadow: true}
`, "risks: {spend: permit}", "risks: {spend: hold}"))
	report := func(query string) (lines []string) {
		for _, f := range All[store.ShadowFinding](w.Owner, "/v1/shadow?limit=2"+query) {
			lines = append(lines, fmt.Sprint(f.Rule, " ", f.Effect, " ", f.Changed, "/", f.Matched, " ", f.Examples))
		}
		return lines
	}
	agent := w.Owner.Delegate("support")
	first := agent.Expect(action.Succeeded, "rule.no_notes", "notes.create", note).TraceID
	held := agent.Expect(action.Held, "floor.money", "payments.refund", refund).TraceID
	lifted := w.Owner.Delegate("buyer").Expect(action.Held, "rule.cheap", "addresses.verify", price("1")).TraceID
	w.Clock.Advance(time.Hour)
	from := w.Clock.Now().Format(time.RFC3339)
	second := agent.Propose("notes.create", note).TraceID
	Equal(t, "report", strings.Join(report(""), "; "),
		fmt.Sprintf("rule.no_notes deny 2/2 [%s %s]; rule.cheap permit 1/1 [%s]; rule.ask hold 0/1 [%s]", second, first, lifted, held))
	Equal(t, "the last hour", strings.Join(report("&from="+from), "; "), "rule.no_notes deny 1/1 ["+second+"]")
}
