package api_test

import (
	"fmt"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/admin"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// asking has the buyer and its helper ask before they spend.
func asking(t *testing.T) string {
	return Edit(t, File, "risks: {spend: permit}\n    budget: {cap: 100,", "budget: {cap: 9000,")
}

func approveMany(w *World, agent *Agent, times int, name, parameters string) {
	for range times {
		w.Approved(agent, action.Succeeded, name, parameters)
	}
}

func suggested(w *World) string {
	w.T.Helper()
	Equal(w.T, "insights", insightKinds(w), "rule.suggested")
	return "/v1/insights/" + All[store.Insight](w.Owner, "/v1/insights")[0].ID
}

func TestASuggestedRuleIsNarrowAndWorks(t *testing.T) {
	for most, over := range map[string]string{"5": "5.01", "19.99": "19.990001"} {
		t.Run(most, func(t *testing.T) {
			t.Parallel()
			file := Edit(t, asking(t), "orders.*, notes.*,", "orders.*, notes.*, addresses.verify,")
			w := Start(t, file)
			agent := w.Owner.Delegate("buyer")
			approveMany(w, agent, 1, "addresses.verify", price(most))
			approveMany(w, agent, 8, "addresses.verify", price("0.5"))
			Equal(t, "after nine", insightKinds(w), "")
			approveMany(w, agent, 1, "addresses.verify", price("1"))
			path := suggested(w)
			tried := As[admin.Suggestion](w.Owner.Get(path)).Backtest
			Equal(t, "its backtest", fmt.Sprint(tried.Changed, tried.Looser, len(tried.NotReplayed)), "10 10 0")
			agent.Expect(action.Held, "policy.spend", "addresses.verify", price("1"))

			for _, other := range []*Client{agent.Client, w.Owner.NewToken(`["read","apply","delegate"]`), w.Owner.Invite("mo@acme.example", "member")} {
				other.Post(path+"/accept", "").Want(403)
			}
			w.Owner.Invite("al@acme.example", "admin").Post(path+"/accept", "").Want(200, `"version":2`)
			w.Owner.Post(path+"/accept", "").Want(404)
			w.Owner.Get("/v1/workspace/versions").Want(200, "al@acme.example")

			// After a restart the rule comes from the stored text.
			w.Restart(file)
			for _, amount := range []string{most, "2", "0.25"} {
				agent.Expect(action.Succeeded, "rule.allow_buyer_addresses_verify", "addresses.verify", price(amount))
			}
			agent.Expect(action.Held, "policy.spend", "addresses.verify", price(over))
			w.Owner.Delegate("support").Expect(action.Held, "policy.spend", "addresses.verify", price("1"))

			w.Owner.Apply(Edit(t, w.Owner.Get("/v1/workspace").Body, ", cost: {amount: params.price, unit: major}", "")).Want(200)
			agent.Expect(action.Held, "policy.spend", "addresses.verify", price("1"))
		})
	}
}

func TestASuggestionCoversOnlyTheRisksThatWereApproved(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "risks: {spend: permit}", "risks: {write: hold}", "floor: [publish]", "risk: spend"))
	agent := w.Owner.Delegate("buyer")
	approveMany(w, agent, 10, "notes.create", note)
	w.Owner.Post(suggested(w)+"/accept", "").Want(200)
	agent.Expect(action.Succeeded, "rule.allow_buyer_notes_create", "notes.create", note)
	agent.Expect(action.Held, "policy.write", "notes.create", `{"public":true}`)
}

func TestNothingIsSuggestedThatARuleCouldNotLift(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, asking(t), "rules:\n", "rules:\n  - {name: ask, actions: [notes.create], then: hold}\n"))
	agent := w.Owner.Delegate("support")
	approveMany(w, agent, 10, "payments.refund", refund)
	approveMany(w, agent, 10, "notes.create", note)
	approveMany(w, w.Owner.Delegate("helper"), 10, "addresses.verify", price("1"))
	Equal(t, "insights", insightKinds(w), "")
}

func TestARejectionOrAnEditEndsSuggestions(t *testing.T) {
	for answer, more := range map[string][]string{"reject": nil, "approve": {editTo(price("1"))}} {
		for _, before := range []int{0, 10} {
			t.Run(fmt.Sprint(answer, " after ", before), func(t *testing.T) {
				t.Parallel()
				w := Start(t, asking(t))
				agent := w.Owner.Delegate("buyer")
				approveMany(w, agent, before, "addresses.verify", price("1"))
				w.Owner.Answer(agent.Propose("addresses.verify", price("2")).TraceID, answer, more...).Want(200)
				approveMany(w, agent, 10, "addresses.verify", price("1"))
				Equal(t, "insights", insightKinds(w), "")
			})
		}
	}
}

func TestASuggestionGoesWithItsAgent(t *testing.T) {
	t.Parallel()
	file := asking(t)
	w := Start(t, file)
	approveMany(w, w.Owner.Delegate("buyer"), 10, "addresses.verify", price("1"))
	path := suggested(w)
	w.Owner.Apply(w.Fill(Edit(t, file, "  buyer:", "  other:", "within: buyer", "within: other"))).Want(200)
	w.Owner.Apply(w.Fill(file)).Want(200)
	w.Owner.Post(path+"/accept", "").Want(404)
}
