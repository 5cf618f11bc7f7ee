package inbox

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/decide"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/policy"
	"github.com/countersign-gate/countersign/internal/store"
)

// move is one thing that a person does to one action.
type move struct {
	by    identity.Person
	least identity.Role
	id    string
	// check refuses an action that is in no state for it.
	check func(*store.Reader, *store.Action) error
}

// change takes a step under the lock, and returns the action's card.
func (in *Inbox) change(ctx context.Context, m move, step func(*store.Tx, *store.Action) error) (card Card, err error) {
	err = in.Store.WriteAs(ctx, m.by, m.least, func(tx *store.Tx) error {
		a, err := tx.Action(m.id)
		if err != nil {
			return err
		}
		if err := m.check(&tx.Reader, a); err != nil {
			return err
		}
		if err := step(tx, a); err != nil {
			return err
		}
		card, err = newDealer(&tx.Reader).card(a)
		return err
	})
	return card, err
}

// release is change for a step that may let an action run, with its parameters edited unless edit is nil. The action
// is judged again first, and the step is told who must approve it today. If it would no longer do what was shown, its
// card is renewed instead, and the person is told to look again.
func (in *Inbox) release(ctx context.Context, m move, edit jsontext.Value, step func(*store.Tx, *store.Action, store.Routing) error) (card Card, err error) {
	var (
		renewed bool
		refusal error
	)
	err = decide.Settle(func() error {
		h, err := in.prepare(ctx, m, edit)
		if err != nil {
			return err
		}
		card, err = in.change(ctx, m, func(tx *store.Tx, a *store.Action) error {
			var routing store.Routing
			if routing, renewed, err = h.judge(tx, m.by, a); err != nil || renewed {
				return err
			}
			if refusal = handedOver(&tx.Reader, m.by, a, routing); fault.Is(refusal, fault.Forbidden) {
				return tx.Reroute(m.by, a)
			} else if refusal != nil {
				return refusal
			}
			return step(tx, a, routing)
		})
		return err
	})
	if err == nil && renewed {
		err = fault.New(fault.Changed, "what this would do has changed since it was shown, so nothing was released: read it again, then decide").
			WithState(string(card.State))
	}
	return card, cmp.Or(err, refusal)
}

// handedOver refuses a person whom today's rules no longer ask. The new routing must be kept in spite of the refusal,
// or those who are asked instead could not answer either.
func handedOver(r *store.Reader, by identity.Person, a *store.Action, today store.Routing) error {
	if a.State != action.Held || sameSteps(a.Request.Routing.Steps, today.Steps) {
		return nil
	}
	a.Request.Routing = today
	_, err := checkDecider(r, by, a)
	return err
}

func sameSteps(a, b [][]string) bool { return slices.EqualFunc(a, b, slices.Equal) }

// hearing is an action prepared to be judged again, as it stands and, unless that is nil, as edited.
type hearing struct{ standing, edited *decide.Case }

func (in *Inbox) prepare(ctx context.Context, m move, edit jsontext.Value) (h hearing, err error) {
	view := in.Store.Read(ctx, m.by.Workspace)
	a, err := view.Action(m.id)
	if err != nil {
		return h, err
	}
	if err := m.check(view, a); err != nil {
		return h, err
	}
	if h.standing, err = in.Decider.Reopen(ctx, m.by.Workspace, a, a.Content.Parameters); err != nil || edit == nil {
		return h, err
	}
	if edit, err = a.Mask(h.standing.Policy.File).Unmask(edit, a.Content.Parameters); err != nil || bytes.Equal(edit, a.Content.Parameters) {
		return h, err
	}
	h.edited, err = in.Decider.Reopen(ctx, m.by.Workspace, a, edit)
	return h, err
}

func (h hearing) judge(tx *store.Tx, by identity.Person, a *store.Action) (routing store.Routing, renewed bool, err error) {
	today, err := rejudge(&tx.Reader, h.standing, a)
	// An edit may be the very thing that lifts a deny.
	if err != nil && (h.edited == nil || !fault.Is(err, fault.Blocked)) {
		return routing, false, err
	}
	save := tx.Renew
	renewed = today != nil && today.Digest != a.Digest && (err == nil || today.Content.Target != a.Content.Target)
	if h.edited != nil && !renewed {
		if today, err = rejudge(&tx.Reader, h.edited, a); err != nil {
			return routing, false, err
		}
		if save = tx.Edit; today.Content.Original == nil {
			today.Content.Original = a.Content.Parameters
		}
	}
	if a.Request != nil {
		routing = a.Request.Routing
	}
	before := routing
	if routing, err = decide.Reroute(&tx.Reader, routing, today); err != nil {
		return routing, false, err
	}
	if today.Digest == a.Digest {
		// Waiting until a rule about the time of day no longer matches must not lower the quorum, or drop its approvers.
		if today.Content.Version == a.Content.Version {
			routing.Quorum = max(routing.Quorum, before.Quorum)
			if before.Steps != nil && sameSteps(routing.Steps, h.standing.Policy.Approvals.Approvers) {
				routing.Steps, routing.Step = before.Steps, before.Step
			}
		}
		return routing, false, nil
	}
	if *a = *today; a.Request != nil {
		a.Request.Routing = routing
	}
	return routing, renewed, save(by, a)
}

// rejudge returns a copy of the action as it is judged now. It is there even if a deny blocks it.
func rejudge(r *store.Reader, c *decide.Case, a *store.Action) (*store.Action, error) {
	d, err := r.Delegation(a.Delegation)
	if err != nil {
		return nil, err
	}
	if d.State == store.Revoked {
		return nil, blocked(a, "its delegation has been revoked, so nothing more runs for it")
	}
	today := *a
	if err := c.Judge(r, d, &today); err != nil {
		return nil, err
	}
	today.Content.First, today.Content.Original = new(a.Content.FirstVerdict()), a.Content.Original
	today.Content.HideAlso(a.Content)
	if deny, denied := today.Masked(nil).Content.Verdict.Blocker(); denied {
		return &today, blocked(a, "this cannot run while %s denies it. %s", deny.Rule, deny.Detail)
	}
	return &today, nil
}

// reserve counts the cost of an action that a person is releasing.
func reserve(tx *store.Tx, by identity.Person, a *store.Action) error {
	d, err := tx.Delegation(a.Delegation)
	if err != nil {
		return err
	}
	if err := decide.Reserve(&tx.AgentTx, d, a); err != nil {
		return err
	}
	// Only a person who was shown the mark can approve passing it.
	if _, shown := a.Content.Verdict.Objection(policy.BudgetCheckpoint); shown {
		return decide.PassCheckpoints(tx, by, d)
	}
	return nil
}

func blocked(a *store.Action, format string, args ...any) error {
	return fault.New(fault.Blocked, format, args...).WithState(string(a.State))
}
