package dispatch

import (
	"cmp"
	"slices"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

// agentUse is what one agent has had of a connector on this node. Dispatcher.mu guards it.
type agentUse struct {
	running int
	// lastCall is the number of its latest call among all of the connector's.
	lastCall int64
	// replies gives it a place of its own in the wait for memory, so its replies do not wait behind another agent's.
	replies *connector.Share
}

func (d *Dispatcher) useOf(l *lane, agent string) *agentUse {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l.agents[agent] == nil {
		l.agents[agent] = &agentUse{replies: d.connectors.memory.Share()}
	}
	return l.agents[agent]
}

// sortByUse puts first the agents with the fewest calls in flight, and among those the one that has waited longest.
func (d *Dispatcher) sortByUse(l *lane, agents []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var unused agentUse
	slices.SortStableFunc(agents, func(a, b string) int {
		x, y := cmp.Or(l.agents[a], &unused), cmp.Or(l.agents[b], &unused)
		return cmp.Or(cmp.Compare(x.running, y.running), cmp.Compare(x.lastCall, y.lastCall))
	})
}
