package store_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// allocationsUnderLock commits a change, and returns the most allocations that one of its runs made under the lock.
func (f *fixture) allocationsUnderLock(change func(*store.Tx) error) (most uint64) {
	f.t.Helper()
	Must(f.t, f.write(func(tx *store.Tx) error {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := change(tx)
		if runtime.ReadMemStats(&after); !tx.IsDryRun() {
			most = max(most, after.Mallocs-before.Mallocs)
		}
		return err
	}))
	return most
}

func TestNothingLargeIsParsedOrMaskedUnderTheLock(t *testing.T) {
	f := setUp(t, SQLite(t))
	var members, result strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&members, `"k%05d":%d,`, i, i)
		fmt.Fprintf(&result, `"k%05d":"pin 4711-0815",`, i)
	}
	parameters := jsontext.Value(`{` + members.String() + `"pin":"4711-0815"}`)
	on := func(step func(*store.Tx, *store.Action) error) func(*store.Tx) error {
		return func(tx *store.Tx) error {
			a, err := tx.Action("a")
			if err != nil {
				return err
			}
			return step(tx, a)
		}
	}
	for i, change := range []func(*store.Tx) error{
		func(tx *store.Tx) error {
			d := f.delegation
			a := &store.Action{ID: "a", Delegation: d.ID, Agent: d.Agent, AgentID: d.AgentID, Name: "x.y", Connector: "shop",
				Request: &store.Request{OpenedAt: tx.Now, ExpiresAt: tx.Now.Add(time.Hour), Routing: action.Routing{Recipients: &action.Recipients{}}}}
			a.Content = store.Content{Parameters: parameters, Sensitive: []string{"pin"}, Facts: action.Facts{Risks: []action.Risk{action.Write}},
				Latency: tx.Now.UnixNano(), Verdict: action.Verdict{Enforced: action.Hold, Matched: []action.Match{{Detail: "It has 4711-0815."}}}}
			if err := tx.Reseal(a); err != nil {
				return err
			}
			return tx.RecordVerdict("agent:starter", a, action.Proposal{Action: a.Name, Parameters: parameters, IdempotencyKey: "a"})
		},
		on(func(tx *store.Tx, a *store.Action) error { return tx.Approve(olga, a, "4711-0815 is right") }),
		on(func(tx *store.Tx, a *store.Action) error { return tx.Claim(a, time.Minute) }),
		on(func(tx *store.Tx, a *store.Action) error {
			return decide.Finish(tx, a, action.Succeeded, store.Outcome{Result: jsontext.Value(`{` + result.String() + `"z":1}`)})
		}),
	} {
		if allocations := f.allocationsUnderLock(change); allocations > 3000 {
			t.Errorf("step %d: %d allocations under the lock, for 20,000 members", i, allocations)
		}
	}
	a := f.action("a")
	Equal(t, "state", a.State, action.Succeeded)
	Equal(t, "the note has its time", a.Outcome.Notes[0].At.Equal(a.Request.SettledAt), true)
	story, err := f.read().Story(a)
	Must(t, err)
	payloads := 0
	for _, e := range story {
		if e.Payload != "" {
			payloads++
			Equal(t, "the row covers both", e.Row.Covers(e.Payload) && e.Row.Covers(e.Masked), true)
			Contains(t, e.Payload, "4711-0815")
			Equal(t, "the masked copy has the pin", strings.Contains(e.Masked, "4711-0815"), false)
		}
	}
	Equal(t, "payloads", payloads, 3)
	var stored struct {
		Data jsontext.Value `json:"data"`
	}
	Must(t, json.Unmarshal([]byte(story[0].Payload), &stored))
	whole, err := json.Marshal(a.Content)
	Must(t, err)
	Equal(t, "a joined payload is spelt as a whole one", string(stored.Data) == string(whole), true)
}

func TestAChangeWhoseLargeWorkKeepsChangingIsGivenUp(t *testing.T) {
	f, runs := setUp(t, SQLite(t)), 0
	Contains(t, fmt.Sprint(f.write(func(tx *store.Tx) error {
		runs++
		// Dropping the error does not let the change commit.
		_, _ = store.Prepare(&tx.Reader, store.Large, runs, func(*store.Reader) (bool, error) { return true, nil })
		return f.propose("a", action.Deny, `{}`)(tx)
	})), "keeps changing")
	Equal(t, "stored", f.exists("a"), false)
}
