package inbox

import (
	"context"
	"errors"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/evaluate/approval"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// rerouteBatch is how many requests one round reroutes.
const rerouteBatch = 25

// Reroute stores today's approvers on the requests that were routed under an older version of the file, and tells
// them. Cards and answers do not wait for it.
func (in *Inbox) Reroute(ctx context.Context) error {
	workspaces, err := in.Store.WorkspacesToReroute(ctx)
	for _, workspace := range workspaces {
		err = errors.Join(err, in.rerouteWorkspace(ctx, workspace))
	}
	return err
}

func (in *Inbox) rerouteWorkspace(ctx context.Context, workspace string) error {
	for {
		if more, err := in.rerouteSome(ctx, workspace); err != nil || !more {
			return err
		}
	}
}

func (in *Inbox) rerouteSome(ctx context.Context, workspace string) (more bool, err error) {
	view := in.Store.Read(ctx, workspace)
	current, err := view.Policy()
	if err != nil {
		return false, err
	}
	batch, err := view.RoutedBefore(current.Version, rerouteBatch)
	if err != nil {
		return false, err
	}
	return len(batch) == rerouteBatch, in.reroute(ctx, view, current, batch...)
}

// catchUp is for a member's list of requests, which goes by who is recorded as asked. It takes one step of what the
// server does in the background, so that a short list is up to date at once. That work reports its own failures.
func (in *Inbox) catchUp(ctx context.Context, caller identity.Caller) {
	if by := caller.Principal(); !store.SeesAll(by) {
		_, _ = in.rerouteSome(ctx, by.Workspace)
		_ = in.Store.RecheckSome(ctx, by.Workspace, decide.Recheck)
	}
}

// reroute runs the rules outside the lock. Under it, a request or a file that has changed since is left for the next round.
func (in *Inbox) reroute(ctx context.Context, view *store.Reader, current store.Policy, batch ...*store.Action) error {
	var due []store.Due
	rulesByDigest := map[string]approval.Rules{}
	for _, a := range batch {
		due = append(due, store.Due{Workspace: view.Workspace, ID: a.ID})
		rulesByDigest[a.Digest] = decide.StoredRules(current, a, view.Now)
	}
	return in.Store.WriteEach(ctx, due, func(tx *store.Tx, a *store.Action) error {
		now, err := tx.Policy()
		rules, unchanged := rulesByDigest[a.Digest]
		if err != nil || !unchanged || a.State != action.Held || !now.Same(current) {
			return err
		}
		candidates, err := decide.Candidates(&tx.Reader, a)
		if err != nil {
			return err
		}
		return tx.Reroute(identity.Gateway, a, candidates.Route(a.Request.Routing, rules))
	})
}
