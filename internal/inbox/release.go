package inbox

import (
	"context"

	"github.com/countersign-gate/countersign/internal/decide"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/store"
)

type (
	// precondition refuses an action that is not in a state for what a person wants to do with it.
	precondition func(*store.Reader, *store.Action) error
	// step does that thing, under the lock.
	step func(*store.Tx, *store.Action) error
)

// change takes one step on an action in a person's name, and returns its card.
func (in *Inbox) change(ctx context.Context, by identity.Person, least identity.Role, id string, check precondition, take step) (card Card, err error) {
	err = in.Store.WriteAs(ctx, by, least, func(tx *store.Tx) error {
		a, err := tx.Action(id)
		if err != nil {
			return err
		}
		if err := check(&tx.Reader, a); err != nil {
			return err
		}
		if err := take(tx, a); err != nil {
			return err
		}
		card, err = newDealer(&tx.Reader).card(a)
		return err
	})
	return card, err
}

// release is change for a step that lets an action run. The action is judged again first, and its cost is reserved.
// If it would no longer do what was shown, its card is renewed instead, and the person is told to look again.
func (in *Inbox) release(ctx context.Context, by identity.Person, least identity.Role, id string, check precondition, take step) (card Card, err error) {
	var renewed bool
	err = decide.Settle(func() error {
		view := in.Store.Read(ctx, by.Workspace)
		shown, err := view.Action(id)
		if err != nil {
			return err
		}
		if err := check(view, shown); err != nil {
			return err
		}
		c, err := in.Decider.Reopen(ctx, by.Workspace, shown)
		if err != nil {
			return err
		}
		card, err = in.change(ctx, by, least, id, check, func(tx *store.Tx, a *store.Action) (err error) {
			if renewed, err = rejudge(tx, by, c, a); err != nil || renewed {
				return err
			}
			return take(tx, a)
		})
		return err
	})
	if err == nil && renewed {
		err = fault.New(fault.Changed, "what this would do has changed since it was shown, so nothing was released: read it again, then decide").
			WithState(string(card.State))
	}
	return card, err
}

func rejudge(tx *store.Tx, by identity.Person, c *decide.Case, a *store.Action) (renewed bool, err error) {
	d, err := tx.Delegation(a.Delegation)
	if err != nil {
		return false, err
	}
	if d.State == store.Revoked {
		return false, blocked(a, "its delegation has been revoked, so nothing more runs for it")
	}
	today := *a
	if err := c.Judge(&tx.Reader, d, &today); err != nil {
		return false, err
	}
	if deny, denied := today.Content.Verdict.Blocker(); denied {
		return false, blocked(a, "this cannot run while %s denies it. %s", deny.Rule, deny.Detail)
	}
	if today.Digest != a.Digest {
		first := a.Content.FirstVerdict()
		*a = today
		a.Content.First = &first
		return true, tx.Renew(by, a)
	}
	if err := decide.Reserve(&tx.AgentTx, d, a); err != nil {
		return false, err
	}
	// Only a person who was shown the mark can approve passing it.
	if _, shown := a.Content.Verdict.Objection("budget.checkpoint"); shown {
		return false, decide.PassCheckpoints(tx, by, d)
	}
	return false, nil
}

func blocked(a *store.Action, format string, args ...any) error {
	return fault.New(fault.Blocked, format, args...).WithState(string(a.State))
}
