package dispatch

import (
	"cmp"
	"slices"
	"sync"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

// usage shares one connector fairly among agents on this node.
type usage struct {
	mu sync.Mutex
	// calls counts the calls that have begun.
	calls  int64
	agents map[string]*agentUse
}

// agentUse is one agent's part of a [usage].
type agentUse struct {
	running int
	// lastCall is the number of its latest call among all of the connector's.
	lastCall int64
	// replies gives it a place of its own in the wait for memory, so its replies do not wait behind another agent's.
	replies *connector.Share
}

func (u *usage) of(agent string, memory *connector.Memory) *agentUse {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.agents[agent] == nil {
		u.agents[agent] = &agentUse{replies: memory.Share()}
	}
	return u.agents[agent]
}

// begin counts a call by an agent that [usage.of] has seen, until end is called.
func (u *usage) begin(agent string) (end func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	use := u.agents[agent]
	u.calls++
	use.running, use.lastCall = use.running+1, u.calls
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		use.running--
	}
}

// sort puts first the agents with the fewest calls in flight, and among those the one that has waited longest.
func (u *usage) sort(agents []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var unused agentUse
	slices.SortStableFunc(agents, func(a, b string) int {
		x, y := cmp.Or(u.agents[a], &unused), cmp.Or(u.agents[b], &unused)
		return cmp.Or(cmp.Compare(x.running, y.running), cmp.Compare(x.lastCall, y.lastCall))
	})
}
