package decide

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/policy"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Budget is one cap and what has been spent and reserved against it.
type Budget struct {
	// Agent is empty for a delegation's own cap, which has no period.
	Agent string       `json:"agent,omitempty"`
	Per   string       `json:"per,omitempty"`
	Cap   action.Money `json:"cap"`
	Spent action.Money `json:"spent"`

	mark   store.Mark
	passed bool
}

// Budgets returns every cap that binds a delegation: its agent's, that agent's own agent's, and its own.
func Budgets(r *store.Reader, d store.Delegation) ([]Budget, error) {
	budgets, err := AgentBudgets(r, d.Agent)
	if err != nil || d.Toggles.Cap == nil {
		return budgets, err
	}
	own, err := readBudget(r, store.Mark{Account: d.ID, Cap: *d.Toggles.Cap})
	return append(budgets, own), err
}

// AgentBudgets returns the caps that bind an agent in this period.
func AgentBudgets(r *store.Reader, name string) ([]Budget, error) {
	current, err := r.Policy()
	if err != nil {
		return nil, err
	}
	var budgets []Budget
	for agent := current.Agents[name]; agent != nil; agent = agent.Within {
		if agent.Budget == nil {
			continue
		}
		record, err := r.Agent(agent.Name)
		if err != nil {
			return nil, err
		}
		start := agent.Budget.Start(r.Now, current.Location).In(current.Location)
		budget, err := readBudget(r, store.Mark{Account: record.ID, FromDay: store.Day(start), Cap: agent.Budget.Cap})
		if err != nil {
			return nil, err
		}
		budget.Agent, budget.Per = agent.Name, agent.Budget.Per
		budgets = append(budgets, budget)
	}
	return budgets, nil
}

func readBudget(r *store.Reader, mark store.Mark) (Budget, error) {
	current, err := r.Policy()
	if err != nil {
		return Budget{}, err
	}
	budget := Budget{Cap: action.Money{Amount: mark.Cap, Currency: current.Currency}, Spent: action.Money{Currency: current.Currency}, mark: mark}
	if budget.Spent.Amount, err = r.Spent(mark.Account, current.Currency, mark.FromDay); err != nil {
		return budget, err
	}
	budget.passed, err = r.MarkPassed(mark)
	return budget, err
}

// Without takes a reservation out of the spend, if it counts there.
func (b Budget) Without(r store.Reservation) Budget {
	if r.Held && r.Currency == b.Spent.Currency && r.Day >= b.mark.FromDay && slices.Contains(r.Accounts, b.mark.Account) {
		b.Spent.Amount -= r.Amount
	}
	return b
}

// Charge returns what spending amount in a delegation today would reserve.
func Charge(r *store.Reader, file *workspace.File, d store.Delegation, amount action.Amount) (store.Reservation, error) {
	if amount == 0 {
		return store.Reservation{}, nil
	}
	charge := store.Reservation{Accounts: []string{d.ID}, Amount: amount, Currency: file.Currency, Day: store.Day(r.Now.In(file.Location))}
	for agent := file.Agents[d.Agent]; agent != nil; agent = agent.Within {
		record, err := r.Agent(agent.Name)
		if err != nil {
			return charge, err
		}
		charge.Accounts = append(charge.Accounts, record.ID)
	}
	return charge, nil
}

// Reserve counts the action's cost, where it is known, in the transaction that releases it.
func Reserve(tx *store.AgentTx, d store.Delegation, a *store.Action) error {
	current, err := tx.Policy()
	if err != nil {
		return err
	}
	cost, _ := a.Content.Facts.CostIn(current.Currency)
	charge, err := Charge(&tx.Reader, current.File, d, cost)
	if err != nil {
		return err
	}
	return tx.Reserve(a, charge)
}

// PassCheckpoints notes a person's approval on every 80% mark that the delegation's spend has reached.
func PassCheckpoints(tx *store.Tx, by identity.Person, d store.Delegation) error {
	budgets, err := Budgets(&tx.Reader, d)
	if err != nil {
		return err
	}
	for _, budget := range budgets {
		if policy.ReachesCheckpoint(budget.Cap.Amount, budget.Spent.Amount) {
			if err := tx.PassMark(by, budget.mark); err != nil {
				return err
			}
		}
	}
	return nil
}
