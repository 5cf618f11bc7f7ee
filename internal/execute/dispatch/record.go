package dispatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const (
	recordAgain = 250 * time.Millisecond
	// patience is how often in a row a change may fail while the database works, before it is taken to be at fault.
	patience = 3
	// leaseExtension is how much longer a try may wait for its reply's turn, before it has to say so again.
	leaseExtension = 10 * time.Second
)

var errUnstorable = errors.New("it could not be stored")

// withoutResult drops an answer's result, and tells the agent why.
func withoutResult(answer connector.Answer, why error) connector.Answer {
	switch answer.Result = nil; {
	case answer.Outcome == connector.Done && answer.Message == "":
		answer.Message = connector.DoneUnkept(why).Message
	case answer.Outcome == connector.Done:
		answer.Message += " Its reply was not kept: " + why.Error()
	default:
		answer.Message += " (its result was not kept: " + why.Error() + ")"
	}
	return answer
}

// keepable drops a large result that the agent has no storage left for, or that is too large for a lookup.
func (d *Dispatcher) keepable(t try, answer connector.Answer) connector.Answer {
	if len(answer.Result) <= connector.SmallReply {
		return answer
	}
	if t.call.Session.Lookup {
		if values, _ := action.CheckResult(answer.Result); len(answer.Result) > action.MaxLookupBytes || values > action.MaxEvaluatedValues {
			return withoutResult(answer, fmt.Errorf("a lookup's may have %d MiB and %d values; look up less", action.MaxLookupBytes>>20, action.MaxEvaluatedValues))
		}
	}
	// Actions that were queued within the allowance could otherwise store thousands of times as much.
	if err := d.store.Read(d.recording, t.lane.Workspace).CheckAllowance(t.agent); fault.Is(err, fault.RateLimited) {
		return withoutResult(answer, errors.New("the agent has used its allowance of storage; ask for less, or later"))
	}
	return answer
}

// record stores a try's answer, however long the database takes to come back. An answer that keeps failing while the
// database works is stored without its result, or else as no more than the action's state.
func (d *Dispatcher) record(t try, answer connector.Answer) {
	for first, failures := true, 0; ; first = false {
		err := d.write(t, answer, concludeIn)
		if err != nil && first {
			d.log.Error("cannot record an outcome yet", "workspace", t.lane.Workspace, "trace_id", t.call.TraceID,
				"answer", answer.Outcome.String(), "error", err)
		}
		if err != nil && failures >= patience {
			d.log.Error("an outcome cannot be stored whole", "workspace", t.lane.Workspace, "trace_id", t.call.TraceID, "error", err)
			if answer.Result != nil {
				err = d.write(t, withoutResult(answer, errUnstorable), concludeIn)
			}
			if failures = 0; err != nil {
				err = d.write(t, answer, concludeBare)
			}
		}
		if err == nil {
			return
		}
		select {
		case <-time.After(recordAgain):
		case <-d.recording.Done():
			return
		}
		if failures++; !d.store.CanWrite(d.recording, t.lane.Workspace) {
			failures = 0
		}
	}
}

type concludeFunc func(tx *store.Tx, claimed store.Session, a *store.Action, answer connector.Answer) (wait time.Duration, err error)

func (d *Dispatcher) write(t try, answer connector.Answer, conclude concludeFunc) error {
	var wait time.Duration
	want := store.Want{For: t.lane.Name, Bytes: len(answer.Result), ActionID: t.call.TraceID}
	err := d.store.WriteWanting(context.Background(), t.lane.Workspace, want, func(tx *store.Tx) error {
		a, err := tx.Action(t.call.TraceID)
		if wait = 0; err != nil {
			return err
		}
		// After its lease only good news counts: it spares a person the doubt, and the service a second try.
		late := answer.Outcome == connector.Done && (a.State == action.Queued || a.State == action.Unknown && a.DeadLetter)
		if !t.holds(a) && !late {
			return nil
		} else if a.Unreadable {
			// Nothing says what to mask.
			_, err = concludeBare(tx, t.session, a, answer)
			return err
		}
		wait, err = conclude(tx, t.session, a, answer)
		return err
	})
	if err == nil && wait > 0 {
		time.AfterFunc(wait, func() { d.Scheduler.Wake(t.lane) })
	}
	return err
}

func (t try) holds(a *store.Action) bool {
	return a.State == action.Executing && a.Attempts == t.attempt
}

// concludeBare ends an action with nothing that the service said.
func concludeBare(tx *store.Tx, _ store.Session, a *store.Action, answer connector.Answer) (time.Duration, error) {
	if answer.Outcome == connector.Done {
		return 0, tx.FinishBare(a, action.Succeeded, store.Outcome{Note: strings.TrimSpace(answer.Note + " " + connector.DoneUnkept(errUnstorable).Message)})
	}
	state, failure := action.Failed, action.Failure{Code: action.CodeNotDone, Message: "the service's answer could not be stored"}
	if a.Uncertain = a.Uncertain || answer.Outcome == connector.Unknown || answer.Outcome == connector.ToolError; a.Uncertain && !a.Content.Facts.OnlyReads() {
		state, failure.Code = action.Unknown, action.CodeUnknown
	}
	return 0, tx.FinishBare(a, state, store.Outcome{Error: &failure})
}

// keepLeaseWhileWaiting extends the lease of a try whose large reply has come and is waiting its turn, so that no other
// node takes it for lost. It returns what ends that.
func (d *Dispatcher) keepLeaseWhileWaiting(t try) (stop func()) {
	var (
		once sync.Once
		end  = func() {}
	)
	t.call.Memory.Waiting = func() {
		once.Do(func() {
			var ctx context.Context
			ctx, end = context.WithCancel(d.recording)
			go d.extendLease(ctx, t)
		})
	}
	return func() { end() }
}

func (d *Dispatcher) extendLease(ctx context.Context, t try) {
	for wait := time.Until(t.deadline); ; wait = leaseExtension / 2 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		// If this fails, the outcome still counts when it comes.
		_ = d.store.WriteWanting(ctx, t.lane.Workspace, store.Want{For: t.lane.Name}, func(tx *store.Tx) error {
			return tx.ExtendLease(t.call.TraceID, t.attempt, leaseExtension)
		})
	}
}
