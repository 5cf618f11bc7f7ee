package store

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
)

// NoteAsked records who is asked about an open request under a routing, which need not be the stored one, and whoever
// is answering it. A routing that is as it was read has no recipients, and adds nobody.
func (tx *AgentTx) NoteAsked(a *Action, routing action.Routing) error {
	var asked []string
	if a.Request.SettledAt.IsZero() && routing.Recipients != nil {
		asked = slices.Clone(routing.Recipients.Asked)
	}
	if answers := a.Request.Answers; len(answers) > 0 && answers[len(answers)-1].At.Equal(tx.Now) {
		asked = append(asked, answers[len(answers)-1].By)
	}
	if len(asked) == 0 {
		return nil
	}
	people, err := tx.People()
	if err != nil {
		return err
	}
	slices.Sort(asked)
	var rows [][]any
	for _, person := range people {
		if _, found := slices.BinarySearch(asked, person.Email); found {
			rows = append(rows, []any{person.ID, a.Delegation, a.ID, tx.Workspace})
		}
	}
	return tx.insertRows(`INSERT INTO asked (person, delegation, id, workspace) VALUES`, `ON CONFLICT DO NOTHING`, rows)
}

// DelegationAsking is [Reader.Delegation] for a heading over requests. Of another's delegation that has asked the viewer
// something, it gives only what the cards say.
func (r *Reader) DelegationAsking(id string) (Delegation, error) {
	d, err := r.anyDelegation(id)
	if err != nil || r.Reaches(d) {
		return d, err
	}
	_, asked, err := selectOne(r.ctx, r.q, scanValue[string], `SELECT id FROM asked WHERE person = ? AND delegation = ? LIMIT 1`, r.viewer.ID, id)
	if err == nil && !asked {
		return Delegation{}, noSuchDelegation(id)
	}
	return Delegation{ID: d.ID, Agent: d.Agent, Title: d.Title}, err
}

// CanSee reports whether the person with this address is in the workspace, and reaches an action.
func (r *Reader) CanSee(email string, a *Action) (bool, error) {
	person, err := r.Person(email)
	if fault.Is(err, fault.NotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return r.SeenBy(person.Account).reachesAction(a)
}
