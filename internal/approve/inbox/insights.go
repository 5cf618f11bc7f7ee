package inbox

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// approvalsToSuggest is how many approvals, with no rejection and no edit, make a rule worth offering.
const approvalsToSuggest = 10

// ruleCouldPermit reports whether a permit rule would have let the action run: only the agent's per-risk holds objected.
func ruleCouldPermit(file *workspace.File, a *store.Action) bool {
	agent := file.Agents[a.Agent]
	return agent != nil && agent.Within == nil && !slices.ContainsFunc(a.Content.Verdict.Matched, func(m action.Match) bool {
		risk, perRisk := strings.CutPrefix(m.Rule, "policy.")
		return !m.Shadow && (!perRisk || m.Effect != action.Hold || !slices.Contains(action.Risks(), action.Risk(risk)))
	})
}

// countTowardSuggestion counts an approval, and at the tenth offers the narrowest rule that would have permitted them all.
func countTowardSuggestion(tx *store.Tx, a *store.Action) error {
	current, err := tx.Policy()
	if err != nil {
		return err
	}
	facts := a.Content.Facts
	// Without a known cost there is nothing to narrow a spending rule by.
	cost, known := facts.CostIn(current.Currency)
	if !known || !ruleCouldPermit(current.File, a) {
		return nil
	}
	habit, err := tx.NoteApproval(a, cost)
	if err != nil || habit.Approved != approvalsToSuggest {
		return err
	}
	condition, limit := "risks == "+strings.ReplaceAll(fmt.Sprintf("%q", facts.Risks), " ", ", "), ""
	if facts.Cost != nil {
		condition += fmt.Sprintf(" && cost != null && cost.currency == %q && cost.amount <= %s", current.Currency, habit.MostCost)
		limit = ", up to " + action.Money{Amount: habit.MostCost, Currency: current.Currency}.String()
	}
	rule := fmt.Sprintf("- name: %s\n  agents: [%q]\n  actions: [%q]\n  if: '%s'\n  then: permit\n", unusedRuleName(current.File, a), a.Agent, a.Name, condition)
	return tx.Suggest(a, fmt.Sprintf("People have approved %s for %s %d times, and never rejected or edited it. A rule could allow it without asking%s.",
		a.Name, a.Agent, habit.Approved, limit), rule)
}

func unusedRuleName(file *workspace.File, a *store.Action) string {
	base := fmt.Sprintf("%.56s", regexp.MustCompile(`\W`).ReplaceAllString("allow_"+a.Agent+"_"+a.Name, "_"))
	name := base
	for n := 2; slices.ContainsFunc(file.Rules, func(r *workspace.Rule) bool { return r.Name == name }); n++ {
		name = fmt.Sprint(base, "_", n)
	}
	return name
}

// Insights lists what people should know of, newest first.
func (in *Inbox) Insights(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[store.Insight], error) {
	return read(ctx, in, caller, func(view *store.Reader) (paging.List[store.Insight], error) { return view.Insights(page) })
}

// StoppedFor returns the newest insights about actions that the person approved or retried, and that were then stopped.
func (in *Inbox) StoppedFor(ctx context.Context, person identity.Person) ([]store.Insight, error) {
	const newest = 5
	return read(ctx, in, person, func(view *store.Reader) ([]store.Insight, error) { return view.StoppedFor(person.Email, newest) })
}

// DismissInsight takes an insight away, for an admin or someone whom it is for.
func (in *Inbox) DismissInsight(ctx context.Context, by identity.Person, id string) error {
	return in.Store.WriteAs(ctx, by, identity.Auditor, func(tx *store.Tx) error {
		insight, err := tx.Insight(id)
		if err == nil && !slices.Contains(insight.For, by.Email) {
			err = by.Require(identity.Admin)
		}
		if err != nil {
			return err
		}
		return tx.CloseInsight(by, "insight.dismissed", insight)
	})
}
