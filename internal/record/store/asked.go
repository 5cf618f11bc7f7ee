package store

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/evaluate/approval"
)

// askedBy lists the members who can answer, and the admins who are told. That an admin can answer anything does not
// keep every request in their reach once they are a member.
func askedBy(panel approval.Panel, routing approval.Routing) []string {
	told := panel.Asked(routing)
	return slices.DeleteFunc(panel.Deciders(routing), func(email string) bool {
		return !slices.Contains(told, email) && slices.ContainsFunc(panel.People, func(p approval.Person) bool { return p.Email == email && p.Admin })
	})
}

const insertAsked = `INSERT INTO asked (person, delegation, id, workspace) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING`

// noteAsked records who is asked about a request while it is open, and whoever is answering it.
func (tx *AgentTx) noteAsked(a *Action) error { return tx.NoteAsked(a, a.Request.Routing) }

// NoteAsked is noteAsked under a routing that is not stored.
func (tx *AgentTx) NoteAsked(a *Action, routing approval.Routing) error {
	var asked []string
	if a.Request.SettledAt.IsZero() {
		panel, err := tx.Panel(a)
		if err != nil {
			return err
		}
		asked = askedBy(panel, routing)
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
