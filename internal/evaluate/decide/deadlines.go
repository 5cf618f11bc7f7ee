package decide

import (
	"fmt"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// MeetDeadlines raises a request's insight, escalates it or expires it, as far as each is due.
func MeetDeadlines(tx *store.Tx, a *store.Action) error {
	if a.State != action.Held && !a.Lapsed() {
		return nil
	}
	due := func(at time.Time) bool { return !at.IsZero() && !at.After(tx.Now) && at.Before(a.Request.ExpiresAt) }
	routing := &a.Request.Routing
	if a.State != action.Withdrawn && due(routing.InsightAt) {
		routing.InsightAt = time.Time{}
		if err := tx.Raise(store.Insight{Kind: store.Unanswered, Subject: a.ID, TraceID: a.ID,
			Message: fmt.Sprintf("Nobody has answered the request of %s for %s.", a.Agent, a.Name)}); err != nil {
			return err
		}
	}
	if a.Lapsed() {
		return tx.Expire(a)
	}
	// After downtime several steps may be due at once.
	for due(routing.EscalateAt) {
		if err := escalate(tx, a); err != nil {
			return err
		}
	}
	return tx.SaveRequest(a)
}

func escalate(tx *store.Tx, a *store.Action) error {
	current, err := tx.Policy()
	if err != nil {
		return err
	}
	candidates, err := Candidates(&tx.Reader, a)
	if err != nil {
		return err
	}
	routing := &a.Request.Routing
	escalated, step, moved := candidates.Escalate(*routing, action.Approvers(a.Request.Answers))
	if *routing = escalated; !moved {
		routing.EscalateAt = time.Time{}
		return tx.PauseUnanswered(a)
	}
	routing.EscalateAt = routing.EscalateAt.Add(current.Approvals.EscalateAfter)
	return tx.RecordEscalation(a, step)
}
