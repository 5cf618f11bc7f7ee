package store

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/approval"
)

// DueRequests lists open requests, in every workspace, that have reached a deadline.
func (s *Store) DueRequests(ctx context.Context, limit int) ([]Due, error) {
	return s.selectDue(ctx, s.db, limit, `SELECT workspace, id FROM requests WHERE settled_at = 0 AND due_at <= ? ORDER BY due_at LIMIT ?`,
		micros(s.Now()))
}

// dueAt is the request's next deadline of any kind.
func (r *Request) dueAt() time.Time {
	due := r.ExpiresAt
	for _, at := range []time.Time{r.Routing.InsightAt, r.Routing.EscalateAt} {
		if !at.IsZero() && at.Before(due) {
			due = at
		}
	}
	return due
}

// MeetDeadlines does to a request whatever its time calls for. It does nothing to one that is not due.
func (tx *Tx) MeetDeadlines(a *Action) error {
	if a.storedState != action.Held {
		return nil
	}
	if a.State == action.Withdrawn {
		return tx.Expire(a)
	}
	due := func(at time.Time) bool { return !at.IsZero() && !at.After(tx.Now) && at.Before(a.Request.ExpiresAt) }
	routing := &a.Request.Routing
	if due(routing.InsightAt) {
		routing.InsightAt = zeroTime
		if err := tx.raiseUnanswered(a); err != nil {
			return err
		}
	}
	if a.Lapsed() {
		return tx.Expire(a)
	}
	// After downtime several steps may be due at once.
	for due(routing.EscalateAt) {
		if err := tx.escalate(a); err != nil {
			return err
		}
	}
	return tx.saveRequest(a)
}

func (tx *AgentTx) raiseUnanswered(a *Action) error {
	return tx.raise(Insight{Kind: Unanswered, Subject: a.ID, TraceID: a.ID,
		Message: fmt.Sprintf("Nobody has answered the request of %s for %s.", a.Agent, a.Name)})
}

func (tx *Tx) escalate(a *Action) error {
	current, err := tx.Policy()
	if err != nil {
		return err
	}
	panel, err := tx.Panel(a)
	if err != nil {
		return err
	}
	routing := &a.Request.Routing
	escalated, step, found := panel.Escalate(*routing, approval.Givers(a.Request.Answers))
	if !found {
		routing.EscalateAt = zeroTime
		return tx.pauseFor(a)
	}
	*routing = escalated
	routing.EscalateAt = routing.EscalateAt.Add(current.Approvals.EscalateAfter)
	row := a.row("request.escalated", identity.Gateway)
	row.Details = map[string]string{"step": strconv.Itoa(step + 1)}
	if err := tx.record(row); err != nil {
		return err
	}
	return tx.ask(workspace.RequestEscalated, a)
}

// Expire records the end of a request that has lapsed. If nobody answered in time, it also pauses the delegation.
func (tx *AgentTx) Expire(a *Action) error {
	if a.State == action.Withdrawn {
		e, err := tx.endingOf(a.Delegation)
		if err != nil {
			return err
		}
		return tx.withdraw(e.actor, a, "Its delegation has ended.")
	}
	if err := tx.move(a, action.Expired, a.row("request.expired", identity.Gateway), nil); err != nil {
		return err
	}
	return tx.pauseFor(a)
}

// pauseFor stops an agent from working on for people who are not looking.
func (tx *AgentTx) pauseFor(a *Action) error {
	current, err := tx.Policy()
	if err != nil || !current.Approvals.Pause || a.Request.Routing.Paused {
		return err
	}
	a.Request.Routing.Paused = true
	d, err := tx.DelegationOf(a)
	if err != nil || d.State != Running {
		return err
	}
	if err := tx.moveDelegation(identity.Gateway, d, Paused); err != nil {
		return err
	}
	return tx.raise(Insight{Kind: PausedUnanswered, Subject: d.ID, TraceID: a.ID, Delegation: d.ID,
		Message: fmt.Sprintf("A delegation of %s was paused, because nobody answered its request for %s.", a.Agent, a.Name)})
}
