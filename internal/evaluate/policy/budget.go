package policy

import (
	"fmt"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// spendCap is one cap that binds the proposal, with what has been spent.
type spendCap struct {
	action.BudgetState
	limit action.Amount
	per   string
}

func (a spendCap) stops(cost action.Amount) bool {
	return a.Spent >= a.limit || cost > a.limit-a.Spent
}

func (e *evaluation) budget() {
	const layer = action.LayerBudget
	cost, known := e.Facts.CostIn(e.file.Currency)
	if known && cost == 0 && e.Facts.OnlyReads() {
		return
	}
	caps := make([]spendCap, 0, 3)
	for agent := e.Agent; agent != nil; agent = agent.Within {
		if b := agent.Budget; b != nil {
			caps = append(caps, spendCap{e.spend(agent.Name), b.Cap, b.Per})
		}
	}
	if limit := e.state.Toggles.Cap; limit != nil {
		caps = append(caps, spendCap{BudgetState: e.spend(""), limit: *limit})
	}
	for _, a := range caps {
		if a.Spent >= a.limit {
			e.deny(layer, BudgetHardStop, "Nothing is left of "+e.describeCap(a)+".")
		} else if a.stops(cost) {
			e.deny(layer, BudgetHardStop, fmt.Sprintf("%s, and only %s is left of %s.",
				e.costClause(), e.money(a.limit-a.Spent), e.describeCap(a)))
		}
	}
	if !known && len(caps) > 0 {
		e.hold(layer, BudgetUnknownCost, e.costClause()+", so it cannot be counted against "+e.describeCap(caps[0])+".")
	}
	for _, a := range caps {
		if total := a.Spent.Add(cost); !a.stops(cost) && !a.CheckpointPassed && action.ReachesCheckpoint(a.limit, total) {
			e.hold(layer, BudgetCheckpoint, fmt.Sprintf("With this, spending stands at %s, which is 80%% or more of %s.",
				e.money(total), e.describeCap(a)))
		}
	}
}

func (e *evaluation) spend(agent string) action.BudgetState {
	for _, s := range e.state.Budgets {
		if s.Agent == agent {
			return s
		}
	}
	return action.BudgetState{Agent: agent}
}

func (e *evaluation) describeCap(a spendCap) string {
	if a.Agent == "" {
		return "the delegation's cap of " + e.money(a.limit)
	}
	return "the " + e.money(a.limit) + " a " + a.per + " that " + a.Agent + " can spend"
}
