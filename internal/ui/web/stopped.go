package web

import (
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/fault"
)

// stoppedAction is one that the person approved, and that was then kept from running.
type stoppedAction struct {
	Insight, TraceID, Title string
	MayHaveRun              bool
}

func (v *Visit) stopped() (list []stoppedAction, err error) {
	insights, err := v.site.Inbox.StoppedFor(v.Context(), v.Person)
	for _, insight := range insights {
		release := capacity.MemoryScope(v.Context())
		card, err := v.site.Inbox.Action(v.Context(), v.Person, insight.TraceID)
		if release(); err != nil {
			return nil, err
		}
		list = append(list, stoppedAction{insight.ID, card.TraceID, title(card), card.State == action.Unknown})
	}
	return list, err
}

// dismissStopped takes away the insights that the banner showed. Another approver may have been quicker.
func (v *Visit) dismissStopped() error {
	for _, id := range v.Request.PostForm["insight"] {
		if err := v.site.Inbox.DismissInsight(v.Context(), v.Person, id); err != nil && !fault.Is(err, fault.NotFound) {
			return err
		}
	}
	return v.Redirect(v.here(), "Dismissed.")
}
