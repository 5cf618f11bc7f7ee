package store

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/ledger"
)

// Habit is how people have answered one agent's requests for one action with one set of risks, under one identity of
// its connector.
type Habit struct {
	Approved int `json:"approved"`
	// MostCost is the largest cost that was approved.
	MostCost action.Amount `json:"most_cost"`
}

// habitSubject names an agent's use of an action, whatever its risks.
func habitSubject(a *Action) string { return a.AgentID + " " + a.Name }

// NoteApproval counts an approval towards a habit, and returns it. It stays zero once anyone has objected.
func (tx *Tx) NoteApproval(a *Action, cost action.Amount) (habit Habit, err error) {
	if _, objected, err := tx.recall(ledger.Entry{"objection", habitSubject(a)}); err != nil || objected {
		return habit, err
	}
	id, err := tx.IdentityOf(a)
	if err != nil {
		return habit, err
	}
	connection, err := tx.Connection(a.Connector, id)
	if err != nil {
		return habit, err
	}
	forms := connection.Forms(ledger.Entry{"habit", habitSubject(a), fmt.Sprint(a.Content.Facts.Risks)})
	found, err := tx.Find(forms)
	if earlier := cmp.Or(found...); earlier != nil {
		err = json.Unmarshal([]byte(*earlier), &habit)
	}
	if err != nil {
		return habit, err
	}
	habit.Approved, habit.MostCost = habit.Approved+1, max(habit.MostCost, cost)
	stored, err := encode(habit)
	if err != nil {
		return habit, err
	}
	return habit, tx.remember(forms[0], stored)
}

// Suggest raises the insight that offers a rule for an action like a.
func (tx *Tx) Suggest(a *Action, message, rule string) error {
	return tx.raise(Insight{Kind: RuleSuggested, Subject: habitSubject(a), Message: message, Rule: rule})
}

// noteObjection ends a habit for good, since a rejection or an edit shows that people do need to look.
func (tx *Tx) noteObjection(a *Action) error {
	if err := tx.remember(ledger.Entry{"objection", habitSubject(a)}, ""); err != nil {
		return err
	}
	return tx.resolve(RuleSuggested, habitSubject(a))
}
