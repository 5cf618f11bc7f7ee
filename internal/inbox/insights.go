package inbox

import (
	"context"

	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/store"
)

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
