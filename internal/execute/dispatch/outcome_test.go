package dispatch

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

func TestWhatFollowsFromAnAnswer(t *testing.T) {
	type answer = connector.Answer
	var (
		done, refused    = answer{Outcome: connector.Done}, answer{Outcome: connector.Refused}
		notDone, unknown = answer{Outcome: connector.NotDone}, answer{Outcome: connector.Unknown}
		toolError        = answer{Outcome: connector.ToolError}
	)
	for name, c := range map[string]struct {
		try tryFacts
		// keyLife is how long the service still knows the idempotency key.
		keyLife time.Duration
		answer  answer
		state   action.State
		code    string
		wait    time.Duration
	}{
		"done":                         {tryFacts{canRetry: true}, 0, done, action.Succeeded, "", 0},
		"done after an unknown try":    {tryFacts{uncertain: true}, 0, done, action.Succeeded, "", 0},
		"refused":                      {tryFacts{canRetry: true}, 0, refused, action.Failed, action.CodeRefused, 0},
		"refused after an unknown try": {tryFacts{canRetry: true, uncertain: true}, time.Hour, refused, action.Unknown, action.CodeUnknown, 0},
		"a lookup is turned away":      {tryFacts{readOnly: true, lookup: true}, 0, refused, action.Failed, action.CodeNotDone, 0},
		"a lookup finds no record":     {tryFacts{readOnly: true, lookup: true}, 0, answer{Outcome: connector.Refused, NoRecord: true}, action.Failed, action.CodeRefused, 0},
		"not done":                     {tryFacts{canRetry: true}, 0, notDone, action.Queued, action.CodeNotDone, time.Second},
		"not done on the last try":     {tryFacts{}, 0, notDone, action.Failed, action.CodeNotDone, 0},
		"the service advises against":  {tryFacts{canRetry: true}, 0, answer{Outcome: connector.NotDone, Last: true}, action.Failed, action.CodeNotDone, 0},
		"retry after an hour":          {tryFacts{canRetry: true}, 0, answer{Outcome: connector.NotDone, RetryAfter: time.Hour}, action.Queued, action.CodeNotDone, time.Hour},
		"retry after over an hour":     {tryFacts{canRetry: true}, 0, answer{Outcome: connector.NotDone, RetryAfter: time.Hour + 1}, action.Failed, action.CodeNotDone, 0},
		"unknown":                      {tryFacts{canRetry: true}, 0, unknown, action.Unknown, action.CodeUnknown, 0},
		"unknown, deduplicated":        {tryFacts{canRetry: true}, time.Minute, unknown, action.Queued, action.CodeUnknown, time.Second},
		"the key expires in the wait":  {tryFacts{canRetry: true}, time.Minute, answer{RetryAfter: time.Hour}, action.Unknown, action.CodeUnknown, 0},
		"an unknown read":              {tryFacts{canRetry: true, readOnly: true}, 0, unknown, action.Queued, action.CodeUnknown, time.Second},
		"a read's last unknown try":    {tryFacts{readOnly: true}, 0, unknown, action.Failed, action.CodeUnknown, 0},
		"accepted duplicate, unsent":   {tryFacts{canRetry: true, uncertain: true, acceptDuplicate: true}, 0, notDone, action.Queued, action.CodeNotDone, time.Second},
		"accepted duplicate, used":     {tryFacts{canRetry: true, uncertain: true, acceptDuplicate: true}, 0, unknown, action.Unknown, action.CodeUnknown, 0},
		"a tool's error":               {tryFacts{canRetry: true}, time.Hour, toolError, action.Failed, action.CodeToolError, 0},
		"a tool's second error":        {tryFacts{uncertain: true}, 0, toolError, action.Failed, action.CodeToolError, 0},
		"a tool's error after unknown": {tryFacts{uncertain: true, wasUnknown: true}, 0, toolError, action.Unknown, action.CodeUnknown, 0},
	} {
		c.try.backoff, c.try.couldRepeat = time.Second, func(wait time.Duration) bool { return wait >= c.keyLife }
		next, code := decideNext(c.try, c.answer), ""
		if next.outcome.Error != nil {
			code = next.outcome.Error.Code
		}
		if next.state != c.state || code != c.code || next.wait != c.wait {
			t.Errorf("%s: got %s %q after %v, want %s %q after %v", name, next.state, code, next.wait, c.state, c.code, c.wait)
		}
	}
}

// The service is simulated: it may act on any try that does not say otherwise, and drops a repeat while it knows the key.
func TestNoRunOfAnswersRepeatsOrHidesAnEffect(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	flip := func() bool { return random.IntN(2) == 0 }
	minutes := func(below int) time.Duration { return time.Duration(random.IntN(below)) * time.Minute }
	ends := map[action.State]int{}
	for run := range 20_000 {
		var elapsed time.Duration
		keyLife, mayHaveActed := minutes(3)*30, false
		try := tryFacts{readOnly: flip(), couldRepeat: func(wait time.Duration) bool { return elapsed+wait >= keyLife }}
		for left := 2; ; left-- {
			if mayHaveActed && !try.readOnly && elapsed >= keyLife {
				t.Fatalf("run %d: tried again after the service forgot the key", run)
			}
			answer := connector.Answer{Outcome: connector.Outcome(random.IntN(5)), RetryAfter: minutes(80), Last: random.IntN(4) == 0, Result: jsontext.Value(`1`)}
			mayHaveActed = mayHaveActed || answer.Outcome == connector.Unknown || answer.Outcome == connector.ToolError
			try.canRetry, try.backoff = left > 0, minutes(5)
			next := decideNext(try, answer)
			retried, toolError := next.state == action.Queued, answer.Outcome == connector.ToolError
			for fault, found := range map[string]bool{
				"only done succeeds":              (next.state == action.Succeeded) != (answer.Outcome == connector.Done),
				"all else says why":               (next.outcome.Error == nil) != (next.state == action.Succeeded),
				"a possible effect is remembered": next.uncertain != mayHaveActed,
				"a possible effect is not failed": next.state == action.Failed && mayHaveActed && !try.readOnly && !toolError,
				"unknown needs a possible effect": next.state == action.Unknown && (!mayHaveActed || try.readOnly || next.outcome.Result != nil),
				"a final answer is not retried":   retried && (left == 0 || answer.Last || toolError || answer.Outcome == connector.Refused),
				"a retry waits, up to an hour":    retried && (next.wait < answer.RetryAfter || next.wait < try.backoff || next.wait > time.Hour),
			} {
				if found {
					t.Fatalf("run %d breaks %q: %+v and %+v gave %+v", run, fault, try, answer, next)
				}
			}
			if ends[next.state]++; !retried {
				break
			}
			elapsed, try.uncertain = elapsed+next.wait, next.uncertain
		}
	}
	if len(ends) != 4 {
		t.Errorf("the runs reached only %v", ends)
	}
}
