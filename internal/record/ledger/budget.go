package ledger

import (
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// Reservation is a cost and whose spend it counts in.
type Reservation struct {
	// Accounts are the ids of the delegation and of the agents that bind it.
	Accounts []string      `json:"accounts,omitempty"`
	Amount   action.Amount `json:"amount,omitzero"`
	Currency string        `json:"currency,omitempty"`
	Day      string        `json:"day,omitempty"`
	// Held is false once the cost has been given back.
	Held bool `json:"held,omitzero"`
}

// Day names the day of t in the calendar of its location.
func Day(t time.Time) string { return t.Format(time.DateOnly) }

// Budget is one cap and what has been spent and reserved against it.
type Budget struct {
	// Agent is empty for a delegation's own cap, which has no period.
	Agent string       `json:"agent,omitempty"`
	Per   string       `json:"per,omitempty"`
	Cap   action.Money `json:"cap"`
	Spent action.Money `json:"spent"`

	account, fromDay string
	// passed says that a person has approved passing the checkpoint.
	passed bool
}

// checkpoint is the entry for the 80% mark in one period. A new cap has a new one.
func (b Budget) checkpoint() Entry { return Entry{"mark", b.account, b.fromDay, b.Cap.Amount.String()} }

// Without takes a reservation out of the spend, if it counts there.
func (b Budget) Without(r Reservation) Budget {
	if r.Held && r.Currency == b.Spent.Currency && r.Day >= b.fromDay && slices.Contains(r.Accounts, b.account) {
		b.Spent.Amount -= r.Amount
	}
	return b
}

// Budgets returns the caps of an agent and of those that it is within, and then the delegation's, unless that is nil.
func (v View) Budgets(agentName, delegation string, delegationCap *action.Amount) (budgets []Budget, err error) {
	for agent := v.File.Agents[agentName]; agent != nil; agent = agent.Within {
		if agent.Budget == nil {
			continue
		}
		b := Budget{Agent: agent.Name, Per: agent.Budget.Per, Cap: action.Money{Amount: agent.Budget.Cap},
			fromDay: Day(agent.Budget.Start(v.Now, v.File.Location).In(v.File.Location))}
		if b.account, err = v.Source.AgentID(agent.Name); err != nil {
			return nil, err
		}
		budgets = append(budgets, b)
	}
	if delegationCap != nil {
		budgets = append(budgets, Budget{Cap: action.Money{Amount: *delegationCap}, account: delegation})
	}
	for i := range budgets {
		b := &budgets[i]
		b.Cap.Currency, b.Spent.Currency = v.File.Currency, v.File.Currency
		if b.Spent.Amount, err = v.Source.Spent(b.account, v.File.Currency, b.fromDay); err != nil {
			return nil, err
		}
		found, err := v.Source.Find([]Entry{b.checkpoint()})
		if err != nil {
			return nil, err
		}
		b.passed = found[0] != nil
	}
	return budgets, nil
}

// Charge returns what spending an amount in a delegation now would reserve.
func (v View) Charge(agentName, delegation string, amount action.Amount) (Reservation, error) {
	if amount == 0 {
		return Reservation{}, nil
	}
	charge := Reservation{Accounts: []string{delegation}, Amount: amount, Currency: v.File.Currency, Day: Day(v.Now.In(v.File.Location)), Held: amount > 0}
	for agent := v.File.Agents[agentName]; agent != nil; agent = agent.Within {
		id, err := v.Source.AgentID(agent.Name)
		if err != nil {
			return charge, err
		}
		charge.Accounts = append(charge.Accounts, id)
	}
	return charge, nil
}
