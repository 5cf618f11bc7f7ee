package web

import (
	"math/big"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// price is how an action's parameters state its cost.
type price struct {
	workspace.CostInput
	// amount leads to the parameter that is the cost, if one is.
	amount []string
}

// priceOf says how a version of a card's parameters states the cost. One of them is the amount if it is the card's.
func priceOf(policy store.Policy, card inbox.Card, parameters jsontext.Value) price {
	spec, cost := policy.Actions[card.Action], card.Cost
	if spec == nil || cost == nil {
		return price{}
	}
	onCard, p := price{CostInput: spec.CostInput(card.Parameters, cost.Currency)}, price{CostInput: spec.CostInput(parameters, cost.Currency)}
	if len(p.Paths) == 1 {
		if amount, isMoney := onCard.read(valueAt(card.Parameters, p.Paths[0])); isMoney && amount == cost.Amount {
			p.amount = p.Paths[0]
		}
	}
	return p
}

func (p price) scale() *big.Rat {
	return new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(p.Decimals)), nil))
}

// read returns the money that a parameter's value stands for.
func (p price) read(value jsontext.Value) (amount action.Amount, isMoney bool) {
	// An exponent could make the number too large to work with.
	written := strings.Trim(string(value), `"`)
	if _, err := action.ParseAmount(written); err != nil {
		return 0, false
	}
	number, _ := new(big.Rat).SetString(written)
	amount, err := action.RoundAmount(number.Quo(number, p.scale()))
	return amount, err == nil
}

// write turns typed money into the value that the service takes, in the form that it had before.
func (p price) write(typed string, before jsontext.Value) (jsontext.Value, error) {
	amount, err := action.ParseAmount(strings.TrimSpace(typed))
	if err != nil {
		return nil, err
	}
	if was, isMoney := p.read(before); isMoney && was == amount {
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

// hint says how to write money in a box that takes it as the service does.
func (p price) hint(path []string) string {
	feedsCost := slices.ContainsFunc(p.Paths, func(input []string) bool { return len(path) <= len(input) && slices.Equal(input[:len(path)], path) })
	if !feedsCost {
		return ""
	}
	example, _ := p.read(jsontext.Value("1250"))
	return "Money here is written as the service takes it: 1250 is " + action.Money{Amount: example, Currency: p.Currency}.String() + "."
}
