package inbox

import (
	"context"

	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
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
		if err := in.Store.WriteEach(ctx, due, (*store.Tx).MeetDeadlines); err != nil || len(due) < deadlineBatch {
			return err
		}
	}
}

// Insights lists what people should know of, newest first.
func (in *Inbox) Insights(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[store.Insight], error) {
	view, err := in.Store.ReadAs(ctx, caller)
	if err != nil {
		return paging.List[store.Insight]{}, err
	}
	return view.Insights(page)
}

// DismissInsight takes an insight away.
func (in *Inbox) DismissInsight(ctx context.Context, by identity.Person, id string) error {
	return in.Store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		insight, err := tx.Insight(id)
		if err != nil {
			return err
		}
		return tx.CloseInsight(by, "insight.dismissed", insight)
	})
}
