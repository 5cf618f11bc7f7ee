package web

import (
	"cmp"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/evaluate/card"
	"github.com/countersign-gate/countersign/internal/record/ledger"
)

// gauge is a budget as a bar.
type gauge struct {
	ledger.Budget
	// Of names the delegation whose cap it is, where there could be several.
	Of string
	// After is the spend with the cost of the cards, where that counts.
	After *action.Money
}

func (g gauge) percent(amount action.Amount) float64 {
	return min(100, 100*float64(amount)/float64(max(g.Cap.Amount, 1)))
}

// Used and Added are the widths of the bar's two parts.
func (g gauge) Used() float64 { return g.percent(g.Spent.Amount) }

func (g gauge) Added() float64 {
	if g.After == nil {
		return 0
	}
	return g.percent(g.After.Amount) - g.Used()
}

// Over reports whether the cards together would pass the cap.
func (g gauge) Over() bool { return g.After != nil && g.After.Amount > g.Cap.Amount }

func (g *gauge) add(cost *action.Money) {
	g.After = cmp.Or(card.SpendWith(*cmp.Or(g.After, &g.Spent), cost), g.After)
}

// Gauges draws budgets with their current spend.
func (f *frame) Gauges(budgets []ledger.Budget) (list []gauge) {
	for _, budget := range budgets {
		list = append(list, gauge{Budget: budget})
	}
	return list
}

// Gauges draws the budgets that this card's cost counts against.
func (c cardView) Gauges() []gauge {
	if c.InBatch {
		return nil
	}
	return gaugesOf([]inbox.Card{c.Card})
}

// gaugesOf draws each budget that the cards count against once, with all their costs.
func gaugesOf(cards []inbox.Card) (list []gauge) {
	places := map[[2]string]int{}
	for _, card := range cards {
		if !card.Input().ShowsBudgets() {
			continue
		}
		for _, budget := range card.Budgets {
			key, g := [2]string{budget.Agent}, gauge{Budget: budget}
			if budget.Agent == "" && len(cards) > 1 {
				key[1], g.Of = card.Delegation, card.DelegationTitle
			}
			if _, listed := places[key]; !listed {
				places[key], list = len(list), append(list, g)
			}
			list[places[key]].add(card.Cost)
		}
	}
	return list
}
