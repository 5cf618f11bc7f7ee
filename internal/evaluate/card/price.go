package card

import (
	"math/big"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// Price is how an action's parameters state its cost.
type Price struct {
	workspace.CostInput
	// Amount is the path of the parameter that is the cost, if one is.
	Amount []string
}

// PriceOf says how a version of the parameters states the cost. One of them is the amount if it equals the card's cost.
func (in Input) PriceOf(spec *workspace.Action, parameters jsontext.Value) Price {
	if spec == nil || in.Cost == nil {
		return Price{}
	}
	onCard, p := Price{CostInput: spec.CostInput(in.Parameters, in.Cost.Currency)}, Price{CostInput: spec.CostInput(parameters, in.Cost.Currency)}
	if len(p.Paths) == 1 {
		if amount, isMoney := onCard.Read(ValueAt(in.Parameters, p.Paths[0])); isMoney && amount == in.Cost.Amount {
			p.Amount = p.Paths[0]
		}
	}
	return p
}

// CostEdit gives the parameter that is the cost as money, where it is written in another unit, such as cents.
type CostEdit struct {
	Parameter string        `json:"parameter"`
	Before    *action.Money `json:"before,omitzero"`
	After     *action.Money `json:"after,omitzero"`
}

// CostEditOf returns nil unless the action was edited, and has such a parameter.
func (in Input) CostEditOf(spec *workspace.Action) *CostEdit {
	if in.Original == nil {
		return nil
	}
	var edit CostEdit
	money := func(parameters jsontext.Value) *action.Money {
		p := in.PriceOf(spec, parameters)
		amount, isMoney := p.Read(ValueAt(parameters, p.Amount))
		if !isMoney || p.Decimals == 0 || len(p.Amount) != 1 {
			return nil
		}
		edit.Parameter = p.Amount[0]
		return &action.Money{Amount: amount, Currency: p.Currency}
	}
	if edit.Before, edit.After = money(in.Original), money(in.Parameters); edit.Before == nil && edit.After == nil {
		return nil
	}
	return &edit
}

// ValueAt follows a path of member names. It returns nil if there is nothing there.
func ValueAt(value jsontext.Value, path []string) jsontext.Value {
	for _, name := range path {
		value = action.Members(value)[name]
	}
	return value
}

func (p Price) scale() *big.Rat {
	return new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(p.Decimals)), nil))
}

// Read returns the money that a parameter's value stands for.
func (p Price) Read(value jsontext.Value) (amount action.Amount, isMoney bool) {
	// An exponent could make the number too large to work with.
	written := strings.Trim(string(value), `"`)
	if _, err := action.ParseAmount(written); err != nil {
		return 0, false
	}
	number, _ := new(big.Rat).SetString(written)
	amount, err := action.RoundAmount(number.Quo(number, p.scale()))
	return amount, err == nil
}

// Write turns typed money into the value that the service takes, in the form that it had before.
func (p Price) Write(typed string, before jsontext.Value) (jsontext.Value, error) {
	amount, err := action.ParseAmount(strings.TrimSpace(typed))
	if err != nil {
		return nil, err
	}
	if was, isMoney := p.Read(before); isMoney && was == amount {
		return before, nil
	}
	money := action.Money{Amount: amount, Currency: p.Currency}
	if _, decimals, _ := strings.Cut(amount.String(), "."); len(decimals) > action.Decimals(p.Currency) && (p.Decimals > 0 || action.Decimals(p.Currency) == 0) {
		return nil, fault.New(fault.Invalid, "%s has more decimals than %s does", amount, p.Currency)
	}
	written := amount.String()
	if p.Decimals > 0 {
		number, _ := new(big.Rat).SetString(written)
		written = number.Mul(number, p.scale()).RatString()
	} else if before.Kind() == '"' {
		written = money.Digits()
	}
	if before.Kind() == '"' {
		written = `"` + written + `"`
	}
	return jsontext.Value(written), nil
}

// Hint says how to write money in a box that takes it as the service does.
func (p Price) Hint(path []string) string {
	feedsCost := slices.ContainsFunc(p.Paths, func(input []string) bool { return len(path) <= len(input) && slices.Equal(input[:len(path)], path) })
	if !feedsCost {
		return ""
	}
	example, _ := p.Read(jsontext.Value("1250"))
	return "Money here is written as the service takes it: 1250 is " + action.Money{Amount: example, Currency: p.Currency}.String() + "."
}
