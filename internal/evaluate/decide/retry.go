package decide

import (
	"time"

	"github.com/countersign-gate/countersign/internal/record/store"
)

// CouldRepeat reports whether a try that starts at the given time might cause the action's effect a second time.
func CouldRepeat(current store.Policy, a *store.Action, at time.Time) bool {
	if !a.Uncertain || a.Content.Facts.OnlyReads() {
		return false
	}
	connector := current.Connectors[a.Connector]
	// A clock that has stepped back cannot say how old the key is.
	if connector == nil || a.FirstTryAt.IsZero() || at.Before(a.FirstTryAt) {
		return true
	}
	return !at.Add(connector.Timeout).Before(a.FirstTryAt.Add(connector.Deduplicates))
}

// RestsOnRemovedDelegator reports whether a queued action was released on the authority of a delegator who has since been
// removed: by a permit under their delegation, or by their own approval. What others approved still runs.
func RestsOnRemovedDelegator(d store.Delegation, a *store.Action) bool {
	return d.DelegatorRemoved && (!a.Approved || a.Request != nil && a.Request.ApprovedBy(d.DelegatorEmail))
}
