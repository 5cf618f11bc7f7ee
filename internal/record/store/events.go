package store

import (
	"slices"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

const (
	// maxEvents bounds how far back an action's rows are read.
	maxEvents = 500
	// shortestDigest is how much of a digest names a version, as on the command line.
	shortestDigest = 12
)

// Event is a trail row that changed an action's state, content or outcome.
type Event struct {
	// Name is the row's event.
	Name string
	At   time.Time
	// By is a person's address, or else the row's actor.
	By string
	// State is the action's after the row.
	State action.State
	// Step is empty unless the row is a person's answer, or their step in the dead letter.
	Step action.Step
}

func eventOf(row trail.Row) Event {
	event := Event{Name: row.Event, State: action.State(row.State), By: strings.TrimPrefix(row.Actor, "person:")}
	event.At, _ = time.Parse(time.RFC3339, row.At)
	switch row.Event {
	case "request.answered":
		event.Step = action.Step(row.Details["answer"])
	case "dead_letter.retried", "request.reopened":
		if row.Actor != identity.Gateway {
			event.Step = action.StepRetry
		}
	case "dead_letter.done":
		event.Step = action.StepDone
	case "dead_letter.dismissed":
		event.Step = action.StepDismiss
	}
	return event
}

// EventsAfter returns what has happened to an action since a row of the trail, oldest first.
func (r *Reader) EventsAfter(a *Action, seq int64) ([]Event, error) {
	rows, err := selectAll(r.long(), r.q, scanJSON[trail.Row], `SELECT body FROM trail WHERE trace_id = ? AND seq > ?
		AND event NOT IN ('request.revealed', 'request.rerouted', 'request.escalated', 'insight.created') ORDER BY seq DESC LIMIT ?`, a.ID, seq, maxEvents)
	var events []Event
	for _, row := range slices.Backward(rows) {
		events = append(events, eventOf(row))
	}
	return events, err
}

// AsShown returns a copy of an action with the content that it last had under a digest, and the row of that content.
func (r *Reader) AsShown(a *Action, digest string) (then *Action, seq int64, err error) {
	if digest == a.Digest {
		return a, a.contentSeq, nil
	}
	// Only a row with a decision has a Content beside it.
	rows, err := selectAll(r.long(), r.q, scanJSON[trail.Row], `SELECT body FROM trail WHERE trace_id = ? AND decision <> '' ORDER BY seq DESC LIMIT ?`, a.ID, maxEvents)
	if err != nil {
		return nil, 0, err
	}
	i := slices.IndexFunc(rows, func(row trail.Row) bool {
		return len(digest) >= shortestDigest && strings.HasPrefix(row.Digest, digest)
	})
	if i < 0 || a.Erased {
		return nil, 0, fault.New(fault.NotFound, "no version of the action %q has that digest", a.ID)
	}
	then = new(*a)
	then.Digest = rows[i].Digest
	then.Content, err = r.ContentAt(rows[i].Seq)
	then.Content.HideAlso(a.Content)
	return then, rows[i].Seq, err
}

// ContentAt returns the content beside a row, which is empty once it has been erased.
func (r *Reader) ContentAt(seq int64) (Content, error) {
	if err := r.reserveMemory(`SELECT octet_length(body) FROM payloads WHERE workspace = ? AND seq = ?`, r.Workspace, seq); err != nil {
		return Content{}, err
	}
	stored, _, err := selectOne(r.long(), r.q, scanJSON[payload[Content]], `SELECT body FROM payloads WHERE workspace = ? AND seq = ?`, r.Workspace, seq)
	return stored.Data, err
}
