package scheduler

import (
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// A node has this many bytes of large actions claimed, and one queue this many. Each queue can always have one action.
const (
	nodeClaimBytes  = 16 << 20
	queueClaimBytes = 8 << 20
)

// pool counts one node's calls to one connector or webhook. Scheduler.mu guards it.
type pool struct {
	// limit is the concurrency that the last claim found in the file.
	limit, used int
	queues      map[*Queue]bool
}

func (p *pool) free() int { return max(p.limit-p.used, 0) }

// ReserveConnector takes all the free slots of a connector, which its actions share with the notices that go through it,
// and returns how many. Call it in the claim's transaction, so that the file in force decides. A second call replaces the first.
func (q *Queue) ReserveConnector(current store.Policy, name string) int {
	// The work of a connector that is gone is only stopped or dropped.
	limit := workspace.DefaultConcurrency
	if spec := current.Connectors[name]; spec != nil {
		limit = spec.Concurrency
	}
	return q.reserve(store.Queue{Workspace: q.ID.Workspace, Name: name}, limit)
}

// ReserveOwn is [Queue.ReserveConnector] for a queue that shares its slots with no other.
func (q *Queue) ReserveOwn(limit int) int { return q.reserve(q.ID, limit) }

func (q *Queue) reserve(poolID store.Queue, limit int) int {
	s := q.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.releaseClaimBytes(q); q.reserved > 0 {
		s.releaseSlots(q.pool, q.reserved)
	}
	if s.pools[poolID] == nil {
		s.pools[poolID] = &pool{queues: map[*Queue]bool{}}
	}
	q.pool = s.pools[poolID]
	q.pool.limit, q.pool.queues[q] = limit, true
	q.reserved = q.pool.free()
	q.pool.used += q.reserved
	return q.reserved
}

// ReserveBytes counts a large job that a claim is about to read, if it fits. If not, the queue is woken when it may.
func (q *Queue) ReserveBytes(bytes int) bool {
	s := q.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if q.bytes > 0 && (q.bytes+bytes > queueClaimBytes || s.bytes+bytes > nodeClaimBytes) {
		s.awaitingBytes[q] = true
		return false
	}
	s.bytes, q.bytes, q.claimBytes = s.bytes+bytes, q.bytes+bytes, q.claimBytes+bytes
	return true
}

// releaseClaimBytes releases what a claim reserved for jobs that it did not claim. The caller holds s.mu.
func (s *Scheduler) releaseClaimBytes(q *Queue) {
	s.bytes, q.bytes, q.claimBytes = s.bytes-q.claimBytes, q.bytes-q.claimBytes, 0
}

// releaseBytes is for a job that has ended. The caller holds s.mu.
func (s *Scheduler) releaseBytes(q *Queue, bytes int) {
	if bytes == 0 {
		return
	}
	s.bytes, q.bytes = s.bytes-bytes, q.bytes-bytes
	for waiting := range s.awaitingBytes {
		delete(s.awaitingBytes, waiting)
		waiting.wanted = true
		s.fill(waiting)
	}
}

// releaseSlots frees slots, and offers them to the pool's queues in no fixed order. The caller holds s.mu.
func (s *Scheduler) releaseSlots(p *pool, slots int) {
	p.used -= slots
	for q := range p.queues {
		s.fill(q)
	}
}
