package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// WorkspacesToReroute lists the workspaces with an open request that was routed under an older version of the file.
func (s *Store) WorkspacesToReroute(ctx context.Context) ([]string, error) {
	return selectAll(ctx, s.db, scanValue[string], `SELECT id FROM workspaces w WHERE EXISTS (SELECT 1 FROM requests r
		WHERE r.workspace = w.id AND r.settled_at = 0 AND r.routed_version < w.version AND r.expires_at > ?)`, micros(s.Now()))
}

// RoutedBefore returns up to limit open requests that were routed under a version before the given one.
func (r *Reader) RoutedBefore(version, limit int) ([]*Action, error) {
	due, err := r.store.selectDue(r.ctx, r.q, limit, `SELECT r.workspace, r.id FROM requests r
		WHERE r.settled_at = 0 AND r.expires_at > ? AND r.workspace = ? AND r.routed_version < ? AND `+notEnded+` LIMIT ?`, micros(r.Now), r.Workspace, version)
	var open []*Action
	for _, d := range due {
		if a, failure := r.Action(d.ID); failure != nil {
			r.store.failing.note(d, failure)
			err = failure
		} else {
			open = append(open, a)
		}
	}
	return open, err
}

// Reroute stores an open request's routing. If its approvers or its quorum differ, it records that and tells them.
func (tx *Tx) Reroute(actor string, a *Action, routing action.Routing) error {
	same := routing.AsksAs(a.Request.Routing)
	a.Request.Routing = routing
	if err := tx.saveRequest(a); err != nil || same {
		return err
	}
	if err := tx.record(a.row("request.rerouted", actor)); err != nil {
		return err
	}
	return tx.notifyApprovers(workspace.RequestCreated, a)
}

// reportUnapprovable keeps an insight for as long as an open request has too few people who could approve it.
func (tx *AgentTx) reportUnapprovable(a *Action) error {
	routing := &a.Request.Routing
	stuck := routing.Unapprovable && a.Request.SettledAt.IsZero()
	if stuck == routing.Reported {
		return nil
	}
	if routing.Reported = stuck; !stuck {
		return tx.resolve(Unapprovable, a.ID)
	}
	var names string
	for _, named := range routing.Named {
		names += fmt.Sprintf(" %s asks for %d of %s.", named.Rule, named.Quorum, strings.Join(slices.Concat(named.Steps...), ", "))
	}
	return tx.raise(Insight{Kind: Unapprovable, Subject: a.ID, TraceID: a.ID, Delegation: a.Delegation, Message: fmt.Sprintf(
		"Too few of the people who must approve the request of %s for %s are in this workspace.%s Invite them, correct the rule, or reject it.", a.Agent, a.Name, names)})
}

// peopleChanged has every open request checked against the people again, in steps, by [Store.RecheckRequests].
func (tx *AgentTx) peopleChanged() error {
	return tx.exec(`UPDATE workspaces SET recheck_from = 1 WHERE id = ?`, tx.Workspace)
}

// RecheckRequests calls recheck on each open request, after a change of people or roles.
func (s *Store) RecheckRequests(ctx context.Context, recheck func(*Tx, *Action) error) error {
	workspaces, err := selectAll(ctx, s.db, scanValue[string], `SELECT id FROM workspaces WHERE recheck_from > 0`)
	for _, id := range workspaces {
		var failure error
		for more := true; more && failure == nil; {
			more, failure = s.recheckStep(ctx, id, recheck)
		}
		err = errors.Join(err, failure)
	}
	return err
}

// RecheckSome takes one step of [Store.RecheckRequests] for one workspace, if any is due.
func (s *Store) RecheckSome(ctx context.Context, workspace string, recheck func(*Tx, *Action) error) error {
	_, due, err := selectOne(ctx, s.db, scanValue[string], `SELECT id FROM workspaces WHERE id = ? AND recheck_from > 0`, workspace)
	if err != nil || !due {
		return err
	}
	_, err = s.recheckStep(ctx, workspace, recheck)
	return err
}

// recheckStep takes a step. If that fails it tries the first request alone, and skips one that keeps failing.
func (s *Store) recheckStep(ctx context.Context, workspace string, recheck func(*Tx, *Action) error) (more bool, err error) {
	const batchSize, maxFailures = 25, 8
	take := func(most int, recheck func(*Tx, *Action) error) error {
		return s.Write(ctx, workspace, func(tx *Tx) (err error) {
			more, err = tx.recheckSome(most, recheck)
			return err
		})
	}
	if err = take(batchSize, recheck); err != nil {
		err = take(1, recheck)
	}
	if s.failing.note(Due{Workspace: workspace}, err) >= maxFailures {
		s.failing.note(Due{Workspace: workspace}, take(1, nil))
	}
	return more, err
}

// recheckSome moves the cursor past the next requests, and rechecks each unless recheck is nil.
func (tx *Tx) recheckSome(most int, recheck func(*Tx, *Action) error) (more bool, err error) {
	batch, err := selectAll(tx.ctx, tx.q, scanPosition,
		`SELECT r.id, r.seq FROM requests r WHERE r.settled_at = 0 AND r.expires_at > ? AND r.workspace = ? AND `+notEnded+` AND r.seq >=
		(SELECT recheck_from FROM workspaces WHERE id = ? AND recheck_from > 0) ORDER BY r.seq LIMIT ?`, micros(tx.Now), tx.Workspace, tx.Workspace, most)
	var next int64
	for i := 0; i < len(batch) && err == nil && next == 0; i++ {
		if recheck != nil {
			err = onAction(batch[i].id, recheck)(tx)
		}
		if i == most-1 || tx.StepIsFull() {
			next = batch[i].seq + 1
		}
	}
	if err != nil {
		return false, err
	}
	return next > 0, tx.exec(`UPDATE workspaces SET recheck_from = ? WHERE id = ?`, next, tx.Workspace)
}
