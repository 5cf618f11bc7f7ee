package inbox

import (
	"context"

	"github.com/countersign-gate/countersign/internal/evaluate/decide"
)

// deadlineBatch is how many requests one round deals with.
const deadlineBatch = 200

// MeetDeadlines acts on every request whose time has come. Deadlines are rows, so they survive a restart, and each is
// checked again under the lock, so that it fires once however many nodes call this.
func (in *Inbox) MeetDeadlines(ctx context.Context) error {
	for {
		due, err := in.Store.DueRequests(ctx, deadlineBatch)
		if err != nil {
			return err
		}
		if err := in.Store.WriteEach(ctx, due, decide.MeetDeadlines); err != nil || len(due) < deadlineBatch {
			return err
		}
	}
}
