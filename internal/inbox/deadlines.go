package inbox

import (
	"context"
	"errors"

	"github.com/countersign-gate/countersign/internal/store"
)

// deadlineBatch is how many requests one transaction deals with.
const deadlineBatch = 200

// MeetDeadlines acts on every request whose time has come. Deadlines are rows, so they survive a restart, and each is
// checked again under the lock, so that it fires once however many nodes call this.
func (in *Inbox) MeetDeadlines(ctx context.Context) error {
	for {
		due, err := in.Store.DueRequests(ctx, deadlineBatch)
		if err != nil {
			return err
		}
		byWorkspace := map[string][]string{}
		for _, d := range due {
			byWorkspace[d.Workspace] = append(byWorkspace[d.Workspace], d.ID)
		}
		for workspace, ids := range byWorkspace {
			err = errors.Join(err, in.Store.Write(ctx, workspace, func(tx *store.Tx) error {
				for _, id := range ids {
					if err := meetDeadline(tx, id); err != nil {
						return err
					}
				}
				return nil
			}))
		}
		if err != nil || len(due) < deadlineBatch {
			return err
		}
	}
}

func meetDeadline(tx *store.Tx, id string) error {
	a, err := tx.Action(id)
	if err != nil || !a.Lapsed() {
		return err
	}
	return tx.Expire(a)
}
