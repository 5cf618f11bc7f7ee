package inbox

import (
	"context"
	"slices"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Insights lists what people should know of, newest first.
func (in *Inbox) Insights(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[store.Insight], error) {
	return read(ctx, in, caller, func(view *store.Reader) (paging.List[store.Insight], error) { return view.Insights(page) })
}

// StoppedFor returns the newest insights about actions that the person approved or retried, and that were then stopped.
func (in *Inbox) StoppedFor(ctx context.Context, person identity.Person) ([]store.Insight, error) {
	const newest = 5
	return read(ctx, in, person, func(view *store.Reader) ([]store.Insight, error) { return view.StoppedFor(person.Email, newest) })
}

// DismissInsight takes an insight away, for an admin or someone whom it is for.
func (in *Inbox) DismissInsight(ctx context.Context, by identity.Person, id string) error {
	return in.Store.WriteAs(ctx, by, identity.Auditor, func(tx *store.Tx) error {
		insight, err := tx.Insight(id)
		if err == nil && !slices.Contains(insight.For, by.Email) {
			err = by.Require(identity.Admin)
		}
		if err != nil {
			return err
		}
		return tx.CloseInsight(by, "insight.dismissed", insight)
	})
}
