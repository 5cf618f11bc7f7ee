// Package capacity shares a node's memory and connections among those who call it. Every request passes through
// [Node.Handler], and whatever loads something large for it says so first, through the request's context.
package capacity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"net/http"
	"sync"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
)

const (
	// bodyFactor is how many times its size a body takes while it is parsed and evaluated.
	bodyFactor = 20
	// freeBytes is what any call may hold. The limits on the number of calls bound their sum.
	freeBytes = 16 << 10
	// smallBodyBytes is the largest body that never waits behind a large one.
	smallBodyBytes = 16 << 10
	// fewCalls is how many calls a caller may have open when its kind has used most of theirs.
	fewCalls = 32
)

// Limits are those that tests lower. A zero field has its default.
type Limits struct {
	// MaxWait is how long a call waits for memory or a slot.
	MaxWait time.Duration
	// Stall is how long 64 KiB of a body or a reply may take.
	Stall time.Duration
	// AgentCalls is how many calls one agent may have open. The limits on all calls and connections follow from it.
	AgentCalls int
}

// DefaultMaxWait is the default of [Limits.MaxWait].
const DefaultMaxWait = 10 * time.Second

// Node holds what the calls to one server share.
type Node struct {
	stall                     time.Duration
	agents, people, anonymous *kind
	connections               connections
	credentials               credentials
}

// kind is what one kind of caller shares. No kind waits for another.
type kind struct {
	name string
	// A call that holds more than free takes it from small, up to smallMax, and else from large.
	free, smallMax int64
	small, large   *Pool
	// overdraft lets one call at a time hold more than it took, so that calls which grow cannot all wait for each other.
	overdraft *Pool

	// One caller may have callsPerCaller calls open. Past callsSoftMax in all it may have only a few, and past callsMax none.
	callsPerCaller, callsSoftMax, callsMax int
	mu                                     sync.Mutex
	open                                   map[string]int
	openAll                                int
}

// New makes a node's capacity.
func New(limits Limits) *Node {
	maxWait, calls := cmp.Or(limits.MaxWait, DefaultMaxWait), cmp.Or(limits.AgentCalls, 5500)
	memory := func(name string, smallMax, small, smallShare, large, largeShare int64) *kind {
		what := "memory for the large calls of " + name
		return &kind{
			name: name, free: freeBytes, smallMax: smallMax, open: map[string]int{},
			small:     &Pool{What: "memory for the calls of " + name, Total: small, Share: smallShare, Queue: calls, MaxWait: maxWait},
			large:     &Pool{What: what, Total: large, Share: largeShare, Queue: 256, MaxWait: maxWait},
			overdraft: &Pool{What: what, Total: 1, Share: 1, Queue: 256, MaxWait: maxWait},
		}
	}
	n := &Node{
		stall:     cmp.Or(limits.Stall, 15*time.Second),
		agents:    memory("agents", smallBodyBytes*bodyFactor, 32<<20, 4<<20, 126<<20, 42<<20),
		people:    memory("people", 8<<20, 48<<20, 16<<20, 64<<20, 32<<20),
		anonymous: memory("those who have not signed in", 0, 0, 0, 20<<20, 20<<20),
	}
	// A pool for small anonymous calls would let them keep people from signing in. The connections bound those.
	n.anonymous.free = smallBodyBytes * bodyFactor
	n.agents.callsPerCaller, n.agents.callsSoftMax, n.agents.callsMax = calls, calls*12/11, calls*13/11
	n.people.callsPerCaller, n.people.callsSoftMax, n.people.callsMax = 256, 512, 768
	n.credentials.slots = &Pool{What: "turns at checking new credentials", Total: 4, Share: 2, Queue: calls, MaxWait: maxWait}
	n.credentials.known = map[[sha256.Size]byte]bool{}
	n.connections.limit = n.agents.callsMax + n.people.callsMax + calls/11
	return n
}

// Handler gives each request its call, and ends that with the reply.
func (n *Node) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := &call{node: n, kind: n.anonymous, source: r.RemoteAddr}
		if c.conn, _ = r.Context().Value(connKey{}).(*conn); c.conn != nil {
			c.conn.beginCall(r)
		}
		defer c.end()
		r = r.WithContext(context.WithValue(r.Context(), callKey{}, c))
		if r.ContentLength != 0 {
			r.Body = newBody(c, w, r)
		}
		next.ServeHTTP(w, r)
	})
}

func (k *kind) enter(caller string, calls int) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch own := k.open[caller] + calls; {
	case own > k.callsPerCaller:
		return fault.New(fault.RateLimited, "one caller may have %d calls open at once: let some end, and send this again", k.callsPerCaller).After(time.Second)
	case k.openAll+calls > k.callsMax, k.openAll+calls > k.callsSoftMax && own > fewCalls:
		return fault.New(fault.Unavailable, "%s may have %d calls open at once on a node: send this again shortly", k.name, k.callsSoftMax).After(time.Second)
	}
	k.open[caller] += calls
	k.openAll += calls
	return nil
}

func (k *kind) leave(caller string, calls int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.openAll -= calls
	if k.open[caller] -= calls; k.open[caller] == 0 {
		delete(k.open, caller)
	}
}
