package account

import (
	"maps"
	"sync"
	"time"

	"github.com/countersign-gate/countersign/internal/fault"
)

const (
	freeTries   = 5
	longestWait = 5 * time.Minute
	forgetAfter = time.Hour
	// sweepAt is the number of remembered addresses at which the old ones are dropped.
	sweepAt = 10_000
)

// throttle slows failed sign-ins for each address on this node, whether or not anyone has that address.
type throttle struct {
	mu       sync.Mutex
	failures map[string]failures
}

type failures struct {
	count int
	last  time.Time
}

// begin counts a try as failed until it is known to have worked, so that parallel guesses gain nothing.
func (t *throttle) begin(email string, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	stale := func(_ string, f failures) bool { return now.Sub(f.last).Abs() > forgetAfter }
	if len(t.failures) >= sweepAt {
		maps.DeleteFunc(t.failures, stale)
	}
	f := t.failures[email]
	if stale(email, f) {
		f = failures{}
	}
	if f.count >= freeTries {
		pause := min(time.Second<<min(f.count-freeTries, 10), longestWait)
		if left := min(f.last.Add(pause).Sub(now), pause); left > 0 {
			return fault.New(fault.RateLimited, "too many failed sign-ins for this address: try again in %v",
				(left + time.Second - 1).Truncate(time.Second)).After(left)
		}
	}
	t.failures[email] = failures{f.count + 1, now}
	return nil
}

// succeeded takes back the try that begin counted. Whoever invites an address can set its password in their own
// workspace, so that must not clear the guesses at its other accounts.
func (t *throttle) succeeded(email string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.failures[email]; f.count > 0 {
		t.failures[email] = failures{f.count - 1, f.last}
	}
}

// clear forgets an address's failures, for someone who has opened every account that it has.
func (t *throttle) clear(email string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.failures, email)
}
