package account

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
)

const (
	freeTries   = 5
	maxWait     = 5 * time.Minute
	forgetAfter = time.Hour
	// maxThrottled is how many addresses are remembered.
	maxThrottled = 50_000
)

// throttle slows failed sign-ins for each address on this node, whether or not anyone has that address.
type throttle struct {
	limit int
	mu    sync.Mutex
	// failures is keyed by digest, since what is typed as an address may be a password.
	failures map[digest]failures
}

type digest = [sha256.Size]byte

func newThrottle(limit int) *throttle {
	return &throttle{limit: limit, failures: map[digest]failures{}}
}

type failures struct {
	count int
	last  time.Time
}

func (f failures) stale(now time.Time) bool { return now.Sub(f.last).Abs() > forgetAfter }

// begin counts a try as failed until it is known to have worked, so that parallel guesses gain nothing.
func (t *throttle) begin(email string, now time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := sha256.Sum256([]byte(email))
	f, known := t.failures[key]
	if !known && len(t.failures) >= t.limit {
		t.evict(now)
	}
	if f.stale(now) {
		f = failures{}
	}
	if f.count >= freeTries {
		pause := min(time.Second<<min(f.count-freeTries, 10), maxWait)
		if left := min(f.last.Add(pause).Sub(now), pause); left > 0 {
			return fault.New(fault.RateLimited, "too many wrong passwords for this address: try again in %v",
				(left + time.Second - 1).Truncate(time.Second)).After(left)
		}
	}
	t.failures[key] = failures{f.count + 1, now}
	return nil
}

// evict keeps the half with the most failures, so that a flood of new addresses does not end the pause of one that
// is being guessed at.
func (t *throttle) evict(now time.Time) {
	maps.DeleteFunc(t.failures, func(_ digest, f failures) bool { return f.stale(now) })
	keys := slices.SortedFunc(maps.Keys(t.failures), func(a, b digest) int {
		return cmp.Or(cmp.Compare(t.failures[b].count, t.failures[a].count), t.failures[b].last.Compare(t.failures[a].last))
	})
	for _, key := range keys[min(t.limit/2, len(keys)):] {
		delete(t.failures, key)
	}
}

// succeeded takes back the try that begin counted. Whoever invites an address can set its password in their own
// workspace, so that must not clear the guesses at its other accounts.
func (t *throttle) succeeded(email string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := sha256.Sum256([]byte(email))
	if f := t.failures[key]; f.count > 0 {
		t.failures[key] = failures{f.count - 1, f.last}
	}
}

// clear forgets an address's failures, for someone who has signed in to every account that it has.
func (t *throttle) clear(email string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.failures, sha256.Sum256([]byte(email)))
}
