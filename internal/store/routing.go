package store

import (
	"context"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/approval"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// Panel returns the people who could answer a, whatever its routing.
func (r *Reader) Panel(a *Action) (approval.Panel, error) {
	d, err := r.Delegation(a.Delegation)
	if err != nil {
		return approval.Panel{}, err
	}
	people, err := r.People()
	panel := approval.Panel{AdminsOnly: a.Content.Facts.Has(action.Admin)}
	for _, person := range people {
		if person.Password != "" && person.Role.AtLeast(identity.Member) {
			panel.People = append(panel.People, approval.Person{
				Email: person.Email, Role: string(person.Role), Admin: person.Role.AtLeast(identity.Admin), Delegator: person.ID == d.DelegatorID,
			})
		}
	}
	return panel, err
}

// WorkspacesToReroute lists the workspaces with an open request that was routed under an older version of the file.
func (s *Store) WorkspacesToReroute(ctx context.Context) ([]string, error) {
	return selectAll(ctx, s.db, scanValue[string], `SELECT id FROM workspaces w WHERE EXISTS (SELECT 1 FROM requests r
		WHERE r.workspace = w.id AND r.settled_at = 0 AND r.routed_version < w.version AND r.expires_at > ?)`, micros(s.Now()))
}

// RoutedBefore returns up to limit open requests that were routed under a version before the given one.
func (r *Reader) RoutedBefore(version, limit int) ([]*Action, error) {
	return selectAll(r.ctx, r.q, r.scanAction, selectOpen+`r.workspace = ? AND r.routed_version < ? LIMIT ?`, micros(r.Now), r.Workspace, version, limit)
}

// Reroute stores an open request's routing. If its approvers or its quorum differ, it records that and tells them.
func (tx *Tx) Reroute(actor string, a *Action, routing approval.Routing) error {
	same := routing.AsksAs(a.Request.Routing)
	a.Request.Routing = routing
	if err := tx.saveRequest(a); err != nil || same {
		return err
	}
	if err := tx.record(a.row("request.rerouted", actor)); err != nil {
		return err
	}
	return tx.mail(workspace.RequestCreated, a)
}
