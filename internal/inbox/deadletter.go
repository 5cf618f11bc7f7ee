package inbox

import (
	"context"

	"github.com/countersign-gate/countersign/internal/decide"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/store"
)

func inDeadLetter(_ *store.Reader, a *store.Action) error {
	if a.DeadLetter {
		return nil
	}
	return fault.New(fault.Settled, "this action is not in the dead letter: its state is %s", a.State).WithState(string(a.State))
}

// Retry is a person's word that a dead-letter action should be tried again.
type Retry struct {
	AcceptDuplicate bool   `json:"accept_duplicate,omitzero" doc:"Needed where the effect might happen twice."`
	Note            string `json:"note,omitempty" doc:"The agent is told this."`
}

// Retry releases a dead-letter action again. It is evaluated and reserved as an approval is. One whose effect might
// repeat needs acceptDuplicate.
func (in *Inbox) Retry(ctx context.Context, by identity.Person, id string, retry Retry) (Card, error) {
	acceptDuplicate := retry.AcceptDuplicate
	if err := checkNote(retry.Note); err != nil {
		return Card{}, err
	}
	if err := by.Require(identity.Admin); err != nil {
		return Card{}, err
	}
	check := func(r *store.Reader, a *store.Action) error {
		if err := inDeadLetter(r, a); err != nil {
			return err
		}
		current, err := r.Policy()
		if err == nil && !acceptDuplicate && a.CouldRepeat(current, r.Now) {
			return fault.New(fault.Conflict, "this may already have happened, and a retry could do it twice: "+
				"check with the service, then mark it done, or retry with accept_duplicate").WithState(string(a.State))
		}
		return err
	}
	return in.release(ctx, move{by, identity.Admin, id, check}, nil, func(tx *store.Tx, a *store.Action, routing store.Routing) error {
		if a.Approved || a.Request == nil && routing.Quorum == 1 {
			if err := reserve(tx, by, a); err != nil {
				return err
			}
			return tx.Retry(by, a, acceptDuplicate, retry.Note)
		}
		// A retry must not stand in for approvals that it never had.
		request, err := decide.Route(&tx.Reader, a)
		if err != nil {
			return err
		}
		request.Routing.Quorum = routing.Quorum
		return tx.Reopen(by, a, request, acceptDuplicate, retry.Note)
	})
}

// MarkDone records that a dead-letter action did happen, or was done by hand.
func (in *Inbox) MarkDone(ctx context.Context, by identity.Person, id, note string) (Card, error) {
	return in.closeDead(ctx, by, id, note, func(tx *store.Tx, by identity.Person, a *store.Action, note string) error {
		d, err := tx.Delegation(a.Delegation)
		if err == nil && !a.Reservation.Held {
			err = decide.Reserve(&tx.AgentTx, d, a)
		}
		if err != nil {
			return err
		}
		return tx.MarkDone(by, a, note)
	})
}

// Dismiss takes an action out of the dead letter as it is.
func (in *Inbox) Dismiss(ctx context.Context, by identity.Person, id, note string) (Card, error) {
	return in.closeDead(ctx, by, id, note, (*store.Tx).Dismiss)
}

func (in *Inbox) closeDead(ctx context.Context, by identity.Person, id, note string,
	how func(*store.Tx, identity.Person, *store.Action, string) error,
) (Card, error) {
	if err := checkNote(note); err != nil {
		return Card{}, err
	}
	return in.change(ctx, move{by, identity.Admin, id, inDeadLetter}, func(tx *store.Tx, a *store.Action) error { return how(tx, by, a, note) })
}
