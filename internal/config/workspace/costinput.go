package workspace

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/expr"
)

// CostInput says how an action's parameters state its cost.
type CostInput struct {
	// Paths lead to the parameters that the amount is worked out from.
	Paths    [][]string
	Currency string
	// Decimals is 2 where an amount is written in hundredths, and 0 where it is in the currency's main unit.
	Decimals int
}

// CostInput describes the cost of one use of the action. currency stands where the parameters do not settle that.
func (a *Action) CostInput(parameters jsontext.Value, currency string) (input CostInput) {
	c := a.cost
	if input.Currency = currency; c == nil {
		return input
	}
	for _, r := range c.amount.Reads {
		if r.Variable == expr.Params && len(r.Path) > 0 && !slices.ContainsFunc(input.Paths, func(p []string) bool { return slices.Equal(p, r.Path) }) {
			input.Paths = append(input.Paths, r.Path)
		}
	}
	if _, document, err := a.Accept(parameters); err == nil && c.currency != nil && !c.currency.Uses(expr.Lookup) {
		text, _ := c.currency.Text(&expr.Variables{Params: document})
		if code, err := action.ParseCurrency(text); err == nil {
			input.Currency = code
		}
	}
	input.Decimals, _, _ = c.unit(input.Currency)
	return input
}

// unit returns how many decimals the written amount stands for, and the smallest step that the service takes.
func (c *cost) unit(currency string) (decimals int, step action.Amount, err error) {
	switch {
	case c.stripe:
		return stripeDecimals(currency)
	case c.minor:
		return action.Decimals(currency), 1, nil
	default:
		return 0, 1, nil
	}
}
