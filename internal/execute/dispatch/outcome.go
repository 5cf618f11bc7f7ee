package dispatch

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/base/telemetry"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const (
	maxMessageBytes = 4 << 10
	// maxRetryAfter is the longest that a service can put a try off. Beyond it, a person decides.
	maxRetryAfter = time.Hour
)

// run makes the one request of a try, and records its answer however long the database takes to come back.
func (d *Dispatcher) run(t try) {
	defer t.call.Memory.Release()
	defer d.keepLeaseWhileWaiting(t)()
	started := time.Now()
	ctx, cancel := context.WithDeadline(context.Background(), t.deadline)
	answer := connector.Answer{Outcome: connector.NotDone, Message: t.noRoom}
	if t.mark != nil && t.mark() != nil {
		answer.Message = "nothing was sent: the database could not confirm this try"
	} else if t.noRoom == "" {
		answer = d.call(ctx, t.lane.Workspace, t.connector, t.addresses, t.call)
	}
	cancel()
	d.telemetry.Tried(telemetry.Try{
		TraceID: t.call.TraceID, Connector: t.connector.Name, ConnectorType: t.connector.Type, Attempt: t.attempt,
		Answer: answer.Outcome.String(), Started: started,
	})
	d.record(t, d.keepable(t, answer))
}

// call is the only place where a connector is called, and scrubs all that comes back.
func (d *Dispatcher) call(ctx context.Context, space string, spec *workspace.Connector, addresses addressCheck, call connector.Call) (answer connector.Answer) {
	defer func() {
		if cause := recover(); cause != nil {
			answer = connector.Answer{Outcome: connector.Unknown, Message: fmt.Sprint("the connector failed: ", cause)}
		}
		if _, err := action.CheckResult(answer.Result); err != nil && answer.Result != nil {
			answer = withoutResult(answer, err)
		}
		answer.Message, answer.Result = d.connectors.secrets.Scrub(answer.Message), d.connectors.secrets.ScrubJSON(answer.Result)
		answer = hideSettings(spec, call, answer)
		if answer.Message = clip(answer.Message); len(answer.Result) > connector.MaxResultBytes {
			answer = withoutResult(answer, connector.ErrTooLarge)
		}
	}()
	conn, release, err := d.connectors.acquire(store.Queue{Workspace: space, Name: spec.Name}, spec, addresses)
	if err != nil {
		return connector.Answer{Outcome: connector.NotDone, Message: err.Error()}
	}
	defer release()
	if ctx.Err() != nil {
		return connector.Answer{Outcome: connector.NotDone, Message: "the time for this try ran out before it was sent"}
	}
	call.NotDone = spec.NotDone
	return conn.Do(ctx, call)
}

func clip(message string) string {
	return strings.ToValidUTF8(safetext.Clip(message, maxMessageBytes), "")
}

// conclude ends an action or queues its next try, which is due after wait.
func conclude(tx *store.Tx, a *store.Action, answer connector.Answer) (wait time.Duration, err error) {
	if requeued, err := requeueIfToolChanged(tx, a, answer); err != nil || requeued {
		return 0, err
	}
	failure, again := action.Failure{Message: answer.Message}, a.TriesLeft > 0 && !answer.Last && answer.RetryAfter <= maxRetryAfter
	switch answer.Outcome {
	case connector.Done:
		return 0, tx.Finish(a, action.Succeeded, store.Outcome{Result: answer.Result, Note: strings.TrimSpace(answer.Note + " " + answer.Message)})
	case connector.Refused:
		// An optional lookup takes a refusal for "there is no such record", which a dead credential does not show.
		if failure.Code, again = action.CodeRefused, false; a.IsLookup() && !answer.NoRecord {
			failure.Code = action.CodeNotDone
		}
	case connector.ToolError:
		return 0, concludeToolError(tx, a, answer)
	case connector.NotDone:
		failure.Code = action.CodeNotDone
	default:
		// A person's leave to risk a duplicate covers one such try.
		failure.Code, a.Uncertain, a.AcceptDuplicate = action.CodeUnknown, true, false
	}
	current, err := tx.Policy()
	if err != nil {
		return 0, err
	}
	if spec := current.Connectors[a.Connector]; again && spec != nil {
		wait = max(backoff(spec.Backoff, store.Tries-a.TriesLeft), answer.RetryAfter)
		if a.AcceptDuplicate || !a.CouldRepeat(current, tx.Now.Add(wait)) {
			return wait, tx.Requeue(a, failure, wait)
		}
	}
	if a.Uncertain && !a.Content.Facts.OnlyReads() {
		if failure.Code != action.CodeUnknown {
			failure = action.Failure{Code: action.CodeUnknown, Message: "an earlier try may have worked; the last one did not: " + failure.Message}
		}
		return 0, tx.Finish(a, action.Unknown, store.Outcome{Error: &failure, Note: answer.Note})
	}
	return 0, tx.Finish(a, action.Failed, store.Outcome{Result: answer.Result, Error: &failure, Note: answer.Note})
}

// concludeToolError fails an action with the tool's own result, and treats its effect as possible. The error says
// nothing of an earlier try whose outcome was unknown, so such an action stays unknown.
func concludeToolError(tx *store.Tx, a *store.Action, answer connector.Answer) error {
	state, failure := action.Failed, action.Failure{Code: action.CodeToolError, Message: answer.Message}
	if a.Uncertain {
		events, err := tx.EventsAfter(a, a.Seq)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(events, func(e store.Event) bool { return e.State == action.Unknown }) {
			state, failure = action.Unknown, action.Failure{Code: action.CodeUnknown, Message: "an earlier try may have worked; the last one gave an error: " + answer.Message}
		}
	}
	a.Uncertain, a.AcceptDuplicate = true, false
	return tx.Finish(a, state, store.Outcome{Result: answer.Result, Error: &failure, Note: answer.Note})
}

// backoff doubles with each try, and adds up to half again so that callers spread out.
func backoff(base time.Duration, tries int) time.Duration {
	wait := base << max(tries-1, 0)
	return wait + rand.N(wait/2+1)
}

// reapLeases treats a try whose node never reported as one whose reply was lost.
func (d *Dispatcher) reapLeases(ctx context.Context) error {
	lapsed, err := d.store.LapsedLeases(ctx)
	if err != nil {
		return err
	}
	d.mu.Lock()
	lapsed = slices.DeleteFunc(lapsed, func(due store.Due) bool { return d.inFlight[due.ID] > 0 })
	d.mu.Unlock()
	return d.store.WriteEach(ctx, lapsed, func(tx *store.Tx, a *store.Action) error {
		if a.State != action.Executing || tx.Now.Before(a.DueAt) {
			return nil
		}
		_, err := conclude(tx, a, connector.Answer{Message: "Countersign stopped in the middle of the call, so its answer was never seen"})
		return err
	})
}
