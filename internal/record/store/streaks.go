package store

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/ledger"
)

// ApprovalStreak is how people have answered one agent's requests for one action with one set of risks, under one identity of
// its connector.
type ApprovalStreak struct {
	Approved int `json:"approved"`
	// MostCost is the largest cost that was approved.
	MostCost action.Amount `json:"most_cost"`
}

// streakSubject names an agent's use of an action, whatever its risks.
func streakSubject(a *Action) string { return a.AgentID + " " + a.Name }

// NoteApproval counts an approval towards a streak, and returns it. It stays zero once anyone has objected.
func (tx *Tx) NoteApproval(a *Action, cost action.Amount) (streak ApprovalStreak, err error) {
	if _, objected, err := tx.findEntry(ledger.Entry{"objection", streakSubject(a)}); err != nil || objected {
		return streak, err
	}
	id, err := tx.IdentityOf(a)
	if err != nil {
		return streak, err
	}
	connection, err := tx.Connection(a.Connector, id)
	if err != nil {
		return streak, err
	}
	forms := connection.Forms(ledger.Entry{"habit", streakSubject(a), fmt.Sprint(a.Content.Facts.Risks)})
	found, err := tx.Find(forms)
	if earlier := cmp.Or(found...); earlier != nil {
		err = json.Unmarshal([]byte(*earlier), &streak)
	}
	if err != nil {
		return streak, err
	}
	streak.Approved, streak.MostCost = streak.Approved+1, max(streak.MostCost, cost)
	stored, err := encode(streak)
	if err != nil {
		return streak, err
	}
	return streak, tx.putEntry(forms[0], stored)
}

// Suggest raises the insight that offers a rule for an action like a.
func (tx *Tx) Suggest(a *Action, message, rule string) error {
	return tx.raise(Insight{Kind: RuleSuggested, Subject: streakSubject(a), Message: message, Rule: rule})
}

// noteObjection ends a streak for good, since a rejection or an edit shows that people do need to look.
func (tx *Tx) noteObjection(a *Action) error {
	if err := tx.putEntry(ledger.Entry{"objection", streakSubject(a)}, ""); err != nil {
		return err
	}
	return tx.resolve(RuleSuggested, streakSubject(a))
}
