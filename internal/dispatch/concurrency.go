package dispatch

import (
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// webhookConcurrency is how many notices one node has in flight to one webhook.
const webhookConcurrency = 8

// pool counts one node's calls to one connector or webhook. A connector's actions and the notices that go through it
// share a pool. Dispatcher.mu guards it.
type pool struct {
	// limit is the concurrency that the last claim found in the file.
	limit, used int
	lanes       map[store.Lane]*lane
}

func (p *pool) free() int { return max(p.limit-p.used, 0) }

// roomFunc sets room aside for a claim, and says how much. It is called in the claim's transaction, so the file in force
// decides, and a second call replaces the first.
type roomFunc func(current store.Policy) int

// poolOf names the pool that a lane draws on, and gives its limit.
func poolOf(id store.Lane, current store.Policy) (name store.Lane, limit int) {
	name = store.Lane{Workspace: id.Workspace, Name: id.Name}
	switch {
	case !id.Notices:
	case id.Name == store.EmailChannel:
		name.Name = current.Notify.Email
	case id.Name == store.SlackChannel:
		name.Name = current.Notify.Slack.Connector
	default:
		return id, webhookConcurrency
	}
	if spec := current.Connectors[name.Name]; spec != nil {
		return name, spec.Concurrency
	}
	// The connector is gone, so its work is only stopped or dropped.
	return name, workspace.DefaultConcurrency
}

// reserve gives a lane all the room that is left in its pool. The caller holds d.mu.
func (d *Dispatcher) reserve(id store.Lane, l *lane, current store.Policy) int {
	if l.reserved > 0 {
		d.release(l.pool, l.reserved)
	}
	name, limit := poolOf(id, current)
	if d.pools[name] == nil {
		d.pools[name] = &pool{lanes: map[store.Lane]*lane{}}
	}
	l.pool = d.pools[name]
	l.pool.limit, l.pool.lanes[id] = limit, l
	l.reserved = l.pool.free()
	l.pool.used += l.reserved
	return l.reserved
}

// release gives room back, and offers it to the pool's lanes in no fixed order. The caller holds d.mu.
func (d *Dispatcher) release(p *pool, room int) {
	p.used -= room
	for id, l := range p.lanes {
		d.fill(id, l)
	}
}
