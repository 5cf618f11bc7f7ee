package inbox

import (
	"cmp"
	"context"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Retry is a person's request to try a dead-letter action again.
type Retry struct {
	AcceptDuplicate bool   `json:"accept_duplicate,omitzero" doc:"Needed where the effect might happen twice."`
	Note            string `json:"note,omitempty" doc:"The agent is told this."`
}

// Retry releases a dead-letter action again, or puts it back in the Inbox if it lacks the approvals that today's rules
// ask for. It is evaluated and reserved as an approval is. One whose effect might repeat needs AcceptDuplicate.
func (in *Inbox) Retry(ctx context.Context, by identity.Person, id string, retry Retry) (Card, error) {
	if err := cmp.Or(by.Require(identity.Admin), checkNote(retry.Note)); err != nil {
		return Card{}, err
	}
	return in.submit(ctx, submission{by: by, id: id, note: retry.Note, retry: true, acceptDuplicate: retry.AcceptDuplicate})
}

func checkRetry(r *store.Reader, by identity.Person, a *store.Action, acceptDuplicate bool) error {
	if err := checkDeadLetter(r, by, a); err != nil {
		return err
	}
	current, err := r.Policy()
	if err == nil && !acceptDuplicate && decide.CouldRepeat(current, a, r.Now) {
		return refuse(fault.Conflict, a, "this may already have happened, and a retry could do it twice: "+
			"check with the service, then mark it done, or retry with accept_duplicate")
	}
	return err
}

// MarkDone records that a dead-letter action did happen, or was done by hand.
func (in *Inbox) MarkDone(ctx context.Context, by identity.Person, id, note string) (Card, error) {
	return in.closeDeadLetter(ctx, by, id, note, markDone)
}

func markDone(tx *store.Tx, by identity.Person, a *store.Action, note string) error {
	d, err := tx.DelegationOf(a)
	if err == nil && !a.Reservation.Held {
		err = decide.Reserve(&tx.AgentTx, d, a)
	}
	if err != nil {
		return err
	}
	changes, err := decide.SuccessEffects(&tx.Reader, a, nil)
	if err != nil {
		return err
	}
	return tx.MarkDone(by, a, note, changes)
}

// Dismiss takes an action out of the dead letter as it is.
func (in *Inbox) Dismiss(ctx context.Context, by identity.Person, id, note string) (Card, error) {
	return in.closeDeadLetter(ctx, by, id, note, (*store.Tx).Dismiss)
}

func (in *Inbox) closeDeadLetter(ctx context.Context, by identity.Person, id, note string,
	how func(*store.Tx, identity.Person, *store.Action, string) error,
) (card Card, err error) {
	if err := checkNote(note); err != nil {
		return card, err
	}
	var a *store.Action
	err = in.Store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) (err error) {
		if a, err = tx.Action(id); err != nil {
			return err
		}
		if err := cmp.Or(checkDeadLetter(&tx.Reader, by, a), checkNoteLimit(a, note)); err != nil {
			return err
		}
		return how(tx, by, a, note)
	})
	if err != nil {
		return card, err
	}
	return in.cardAfter(ctx, by, a)
}
