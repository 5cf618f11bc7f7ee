package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const failingCampaign = `{"name":"big","then":"hold","actions":["notes.create"],"if":"params.amount > 5000"`

func withRules(t *testing.T, rules ...string) string {
	t.Helper()
	return Edit(t, File, "rules:\n", "rules:\n  - "+strings.Join(rules, "\n  - ")+"\n")
}

// failureInsights lists them newest first.
func failureInsights(w *World) (found []store.Insight) {
	for _, insight := range All[store.Insight](w.Owner, "/v1/insights") {
		if insight.Kind == store.RuleFailed {
			found = append(found, insight)
		}
	}
	return found
}

func campaignErrors(w *World) *store.RuleErrors {
	return All[store.Campaign](w.Owner, "/v1/campaigns")[0].Errors
}

func TestAFailingCampaignRaisesAnInsightAndShowsItsErrors(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(File)
		agent := w.Owner.Delegate("support")
		fail := func() string { return agent.Expect(action.Denied, "engine.error", "notes.create", note).TraceID }
		w.Owner.Post("/v1/campaigns", failingCampaign+`}`).Want(200)
		var last string
		for range 7 {
			last = fail()
		}
		e := campaignErrors(w)
		Equal(t, "errors", fmt.Sprint(e.Rule, " ", e.Count, " ", len(e.Examples), " ", e.Examples[0]), "campaign.big 7 5 "+last)
		Contains(t, e.Cause, "no such key: amount")
		insights := failureInsights(w)
		Equal(t, "insights", len(insights), 1)
		Contains(t, insights[0].Message, "The campaign big failed to evaluate for notes.create, so it denies")

		w.Owner.Do("DELETE", "/v1/insights/"+insights[0].ID, "").Want(204)
		fail()
		Equal(t, "insights after a dismissal", len(failureInsights(w)), 0)
		w.Clock.Advance(day)
		w.Owner = w.SignIn(OwnerEmail, "")
		fail()
		Equal(t, "insights a day later", len(failureInsights(w)), 1)

		w.Owner.Do("DELETE", "/v1/campaigns/big", "").Want(204)
		Equal(t, "insights once it is stopped", len(failureInsights(w)), 0)
		w.Owner.Post("/v1/campaigns", failingCampaign+untilIn(w, time.Hour)+`}`).Want(200)
		Equal(t, "a new campaign's errors", campaignErrors(w), nil)
		fail()
		Equal(t, "its count and insights", fmt.Sprint(campaignErrors(w).Count, len(failureInsights(w))), "1 1")
		w.Clock.Advance(time.Hour)
		Eventually(t, "the insight goes with the campaign", func() bool { return len(failureInsights(w)) == 0 })
	})
}

func TestEachFailingRuleIsNamedUntilItChanges(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		const (
			trial = `{name: trial, actions: [notes.create], if: params.size > 1, then: hold, shadow: true}`
			cheap = `{name: cheap, actions: [notes.create], if: params.price < 1, then: permit}`
		)
		w := NewOn(t, location).Start(File)
		agent := w.Owner.Delegate("support")
		agent.Expect(action.Succeeded, "policy.write", "notes.create", note)
		both := w.Fill(withRules(t, trial, cheap))
		w.Owner.Post("/v1/backtest", both).Want(200, `"reason":"engine.error","failed_rule":"rule.trial"`, `{"rule":"rule.cheap","count":1,`, `{"rule":"rule.trial","count":1,`)
		w.Owner.Apply(both).Want(200)
		status := agent.Expect(action.Denied, "engine.error", "notes.create", note)
		Equal(t, "matches", fmt.Sprintf("%d %s %s", len(status.Matched), status.Matched[0].Name(), status.Matched[1].Name()), "2 rule.trial rule.cheap")
		Contains(t, status.Explanation, "cheap")
		row := All[trail.Row](w.Owner, "/v1/trail?trace_id="+status.TraceID)[0]
		Equal(t, "the row", fmt.Sprint(row.Matched, row.Details), "[engine.error] map[failed_rules:rule.trial rule.cheap]")
		insights := failureInsights(w)
		Contains(t, insights[0].Message, "rule cheap", "so it denies")
		Contains(t, insights[1].Message, "rule trial", "would deny")

		report := func() (text string) {
			for _, f := range All[store.ShadowFinding](w.Owner, "/v1/shadow") {
				text += fmt.Sprintf("%s %s %d/%d/%d %s", f.Rule, f.Effect, f.Changed, f.Matched, f.Errors, f.Cause)
			}
			return text
		}
		w.Owner.Apply(w.Fill(withRules(t, trial))).Want(200)
		agent.Expect(action.Succeeded, "engine.error", "notes.create", note)
		Equal(t, "the unchanged rule's insight", fmt.Sprint(failureInsights(w)), fmt.Sprint(insights[1:]))
		Equal(t, "report", report(), "rule.trial deny 1/2/2 The rule trial could not be checked: no such key: size.")

		w.Owner.Apply(w.Fill(withRules(t, Edit(t, trial, "size", "weight")))).Want(200)
		Equal(t, "after a change", fmt.Sprint(len(failureInsights(w)), report()), "0")
		agent.Propose("notes.create", note)
		Equal(t, "report", report(), "rule.trial deny 1/1/1 The rule trial could not be checked: no such key: weight.")
	})
}

func TestARulesErrorIsMaskedAndErasedWithItsAction(t *testing.T) {
	t.Parallel()
	const pin = "a-very-secret-pin"
	w := Start(t, Edit(t, File, "    operation: POST /notes\n", "    operation: POST /notes\n    sensitive: [pin]\n"))
	w.Owner.Post("/v1/campaigns", `{"name":"quote","then":"deny","actions":["notes.create"],"if":"params[params.pin] == 1"}`).Want(200)
	id := w.Owner.Delegate("support").Expect(action.Denied, "engine.error", "notes.create", `{"pin":"`+pin+`"}`).TraceID
	Contains(t, campaignErrors(w).Cause, "no such key: "+action.Masked)
	w.Owner.Post("/v1/trail/actions/"+id+"/erase", "").Want(204)
	Equal(t, "after erasure", fmt.Sprint(campaignErrors(w).Count, campaignErrors(w).Cause), "1")
	w.Owner.Get("/v1/trail/actions/"+id).Want(200, `"failed_rule":"campaign.quote"`)
	Lacks(t, w.Dump(), pin)
}

func TestARuleThatFailsWhenAPersonAnswersIsCountedToo(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(File)
		id := w.Owner.Delegate("trusted").Expect(action.Held, "floor.commitment", "contracts.sign", `{}`).TraceID
		w.Owner.Apply(w.Fill(withRules(t, `{name: trial, actions: [contracts.sign], if: params.size > 1, then: hold, shadow: true}`))).Want(200)
		w.Owner.Post("/v1/campaigns", Edit(t, failingCampaign, "notes.create", "contracts.sign")+`}`).Want(200)
		w.Owner.Answer(id, "approve").Want(409, "campaign.big", "no such key: amount")
		e := campaignErrors(w)
		Equal(t, "errors and insights", fmt.Sprint(e.Count, e.Examples, len(failureInsights(w))), "1 ["+id+"] 2")
		Equal(t, "its answers", len(w.Owner.Card(id).Answers), 0)

		w.Owner.Do("DELETE", "/v1/campaigns/big", "").Want(204)
		w.Owner.Approve(id)
		f := All[store.ShadowFinding](w.Owner, "/v1/shadow")[0]
		Equal(t, "the shadow report", fmt.Sprint(f.Rule, " ", f.Matched, " ", f.Errors), "rule.trial 0 2")
	})
}
