package dispatch

import (
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// webhookConcurrency is how many notices one node has in flight to one webhook.
const webhookConcurrency = 8

// A node has this many bytes of large actions claimed, and one connector this many. Each can always have one.
const (
	nodeClaimBytes = 16 << 20
	laneClaimBytes = 8 << 20
)

// pool counts one node's calls to one connector or webhook. A connector's actions and the notices that go through it
// share a pool. Dispatcher.mu guards it.
type pool struct {
	// limit is the concurrency that the last claim found in the file.
	limit, used int
	lanes       map[store.Queue]*lane
}

func (p *pool) free() int { return max(p.limit-p.used, 0) }

// roomFunc sets room aside for a claim, and says how much. It is called in the claim's transaction, so the file in force
// decides, and a second call replaces the first.
type roomFunc func(current store.Policy) int

// poolOf names the pool that a lane draws on, and gives its limit.
func poolOf(id store.Queue, current store.Policy) (name store.Queue, limit int) {
	name = store.Queue{Workspace: id.Workspace, Name: id.Name}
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
func (d *Dispatcher) reserve(id store.Queue, l *lane, current store.Policy) int {
	if d.returnClaimBytes(l); l.reserved > 0 {
		d.release(l.pool, l.reserved)
	}
	name, limit := poolOf(id, current)
	if d.pools[name] == nil {
		d.pools[name] = &pool{lanes: map[store.Queue]*lane{}}
	}
	l.pool = d.pools[name]
	l.pool.limit, l.pool.lanes[id] = limit, l
	l.reserved = l.pool.free()
	l.pool.used += l.reserved
	return l.reserved
}

// takeBytes counts a large action that a claim is about to read, if there is room. If not, the lane is woken when there may be.
func (d *Dispatcher) takeBytes(id store.Queue, l *lane, bytes int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l.bytes > 0 && (l.bytes+bytes > laneClaimBytes || d.bytes+bytes > nodeClaimBytes) {
		d.cramped[id] = l
		return false
	}
	d.bytes, l.bytes, l.claimBytes = d.bytes+bytes, l.bytes+bytes, l.claimBytes+bytes
	return true
}

// returnClaimBytes gives back what a claim took for actions that it did not claim. The caller holds d.mu.
func (d *Dispatcher) returnClaimBytes(l *lane) {
	d.bytes, l.bytes, l.claimBytes = d.bytes-l.claimBytes, l.bytes-l.claimBytes, 0
}

// releaseBytes is for a job that has ended. The caller holds d.mu.
func (d *Dispatcher) releaseBytes(l *lane, bytes int) {
	if bytes == 0 {
		return
	}
	d.bytes, l.bytes = d.bytes-bytes, l.bytes-bytes
	for id, waiting := range d.cramped {
		delete(d.cramped, id)
		waiting.wanted = true
		d.fill(id, waiting)
	}
}

// release gives room back, and offers it to the pool's lanes in no fixed order. The caller holds d.mu.
func (d *Dispatcher) release(p *pool, room int) {
	p.used -= room
	for id, l := range p.lanes {
		d.fill(id, l)
	}
}
