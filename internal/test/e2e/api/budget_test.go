package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func spent(w *World, agent *Agent) string {
	return As[delegation.Delegation](w.Owner.Get("/v1/delegations/" + agent.Delegation)).Spent.String()
}

func price(amount string) string { return `{"price":` + amount + `}` }

func TestParallelSpendsNeverPassTheCap(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("buyer")
	together(40, func(int) { agent.Propose("addresses.verify", price("7")) })
	Equal(t, "spend up to the 80% mark", spent(w, agent), "$77.00")
	w.Approved(agent, action.Succeeded, "addresses.verify", price("3"))
	together(40, func(int) { agent.Propose("addresses.verify", price("7")) })
	Equal(t, "spend", spent(w, agent), "$94.00")
	Equal(t, "calls", len(w.Shop.Calls("/address-checks")), 14)
}

func TestHoldsThatTogetherPassTheCap(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	first := agent.Propose("payments.refund", `{"order_id":"W1","amount":30000}`).TraceID
	second := agent.Propose("payments.refund", `{"order_id":"W2","amount":30000}`).TraceID
	w.Owner.Approve(first)
	w.Owner.Answer(second, "approve").Want(409, "budget.hard_stop")
	Equal(t, "the card's budget", w.Owner.Card(second).Budgets[0].Spent.String(), "$300.00")
}

func TestThePeriodComesFromTheClock(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("buyer")
	w.Approved(agent, action.Succeeded, "addresses.verify", price("100"))
	w.Clock.Set(time.Date(2026, time.August, 1, 3, 59, 0, 0, time.UTC)) // still July in New York
	agent.Expect(action.Denied, "budget.hard_stop", "notes.create", note)
	w.Stop()
	w.Clock.Advance(time.Minute)
	w.Restart()
	agent.Expect(action.Succeeded, "policy.spend", "addresses.verify", price("79"))
	agent.Expect(action.Held, "budget.checkpoint", "addresses.verify", price("1"))
}

func TestACostIsGivenBackOnlyWhenNothingHappened(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("buyer")
	w.Shop.Next("/address-checks", Respond(400, "no"), HangUp)
	failed := agent.Expect(action.Failed, "policy.spend", "addresses.verify", price("10"))
	Equal(t, "after a refusal", spent(w, agent), "$0.00")
	unknown := agent.Expect(action.Unknown, "policy.spend", "addresses.verify", price("60"))
	Equal(t, "after a lost reply", spent(w, agent), "$60.00")

	// Its own reservation must not count against its retry.
	w.Owner.Post("/v1/dead-letter/"+unknown.TraceID+"/retry", `{"accept_duplicate":true}`).Want(200)
	agent.Await(unknown.TraceID, action.Succeeded)
	w.Owner.Post("/v1/dead-letter/"+failed.TraceID+"/done", "").Want(200)
	Equal(t, "after both are done", spent(w, agent), "$70.00")
}

func TestAnAssistantSpendsFromItsAgentsBudget(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	w.Approved(w.Owner.Delegate("helper"), action.Succeeded, "addresses.verify", price("70"))
	w.Owner.Delegate("buyer").Expect(action.Denied, "budget.hard_stop", "addresses.verify", price("31"))
}

func TestUsageOnlyAddsAndCountsOnce(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	w.Owner.Do("PATCH", "/v1/delegations/"+agent.Delegation, `{"toggles":{"cap":10}}`).Want(200)
	report := func(amount, currency, key string) Reply {
		return agent.Post("/v1/usage", fmt.Sprintf(`{"amount":%q,"currency":%q,"idempotency_key":%q}`, amount, currency, key))
	}
	report("0.000125", "usd", "a").Want(200, `"replayed":false`)
	report("0.000125", "USD", "a").Want(200, `"replayed":true`)
	report("2", "USD", "a").Want(422)
	report("-5", "USD", "b").Want(400)
	report("5", "EUR", "b").Want(400, "never converted")
	Equal(t, "spend", spent(w, agent), "$0.000125")
	report("10", "USD", "b").Want(200)
	agent.Expect(action.Denied, "budget.hard_stop", "notes.create", note)
}

func TestCurrenciesAreShownAsTheyAreAndNeverConverted(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	yen := w.Approved(agent, action.Succeeded, "payments.refund", `{"order_id":"W1","amount":500,"currency":"JPY"}`)
	Equal(t, "cost", w.Owner.Card(yen.TraceID).Cost.String(), "¥500")
	Equal(t, "the last objection", yen.Matched[len(yen.Matched)-1].Rule, "budget.unknown_cost")
	Equal(t, "spend", spent(w, agent), "$0.00")
}
