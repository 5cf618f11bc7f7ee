package store

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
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
	if _, objected, err := tx.recall(entry{"objection", habitSubject(a)}); err != nil || objected {
		return habit, err
	}
	key := entry{"habit", habitSubject(a), fmt.Sprint(a.Content.Facts.Risks)}
	id, err := tx.IdentityOf(a)
	if err != nil {
		return habit, err
	}
	stored, found, err := tx.recallUnder(a.Connector, id, key)
	if err == nil && found {
		err = json.Unmarshal([]byte(stored), &habit)
	}
	if err != nil {
		return habit, err
	}
	habit.Approved, habit.MostCost = habit.Approved+1, max(habit.MostCost, cost)
	if stored, err = encode(habit); err != nil {
		return habit, err
	}
	return habit, tx.remember(key.under(id), stored)
}

// Suggest raises the insight that offers a rule for an action like a.
func (tx *Tx) Suggest(a *Action, message, rule string) error {
	return tx.raise(Insight{Kind: RuleSuggested, Subject: habitSubject(a), Message: message, Rule: rule})
}

// noteObjection ends a habit for good, since a rejection or an edit shows that people do need to look.
func (tx *Tx) noteObjection(a *Action) error {
	if err := tx.remember(entry{"objection", habitSubject(a)}, ""); err != nil {
		return err
	}
	return tx.resolve(RuleSuggested, habitSubject(a))
}
