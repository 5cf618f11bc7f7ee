package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
)

const (
	// largeChange is the size from which a change waits apart from the small ones, and is committed alone.
	largeChange = 64 << 10
	// One agent may have maxWaiting changes and maxWaitingBytes waiting in a workspace. Once all agents together have
	// maxNodeWaitingBytes waiting on this node, each may have only largeChange.
	maxWaiting          = 4096
	maxWaitingBytes     = 64 << 20
	maxNodeWaitingBytes = 128 << 20
	// maxPeopleInARow is how many batches of people's changes may pass the others.
	maxPeopleInARow = 4
	// cleanUpTimeout is how long a reply waits for the first step of cleaning up to begin.
	cleanUpTimeout = 200 * time.Millisecond
	// writerIdle is how long a writer's goroutine waits for another change before it ends.
	writerIdle = time.Second
	// writeTimeout turns a database that hangs into an error.
	writeTimeout = 10 * time.Second
)

// writer decides which of a workspace's changes are committed next. It exists, with one goroutine, until it has been
// idle for [writerIdle]. Store.mu guards all but last.
type writer struct {
	// A batch comes from one of these, so a person's change shares a transaction only with other people's.
	people, small, large fairQueue
	peopleInARow         int
	// owedToSmall is how long small changes go before the next large one: as long as the last large one took.
	owedToSmall time.Duration
	// interrupt is set while the writer waits for a write slot, which a person's change need not.
	interrupt context.CancelFunc
	arrived   chan struct{}
	last      lastCommit
}

type change struct {
	apply    func(*Tx) error
	want     Want
	party    party
	arrival  int64
	prepared preparation

	// The result of its last run. needsCleanUp says that it ended something, and left the clean-up to later steps.
	err          error
	took         time.Duration
	needsCleanUp bool
	done         chan struct{}
}

func (w *writer) queueOf(c *change) *fairQueue {
	switch {
	case c.party.source == fromPerson:
		return &w.people
	case c.want.Bytes >= largeChange:
		return &w.large
	default:
		return &w.small
	}
}

// submit commits a change. If that leaves something to clean up, it also takes the first step of that.
func (s *Store) submit(ctx context.Context, workspace string, from source, want Want, apply func(*Tx) error) error {
	c := &change{apply: apply, want: want, party: party{from, want.For}}
	if want.Bytes >= Large {
		if err := s.prepareChange(ctx, workspace, c); err != nil {
			return err
		}
	}
	if err := s.add(workspace, c); err != nil {
		return err
	}
	if err := s.await(ctx, workspace, c); err != nil || !c.needsCleanUp {
		return err
	}
	// The change is committed even if this step fails. It gives up on a busy writer and on a large payload.
	// [Store.CleanUp] does the rest, and reports failures.
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
	defer cancel()
	if step, err := s.enqueue(workspace, from, Want{For: want.For}, (*Tx).cleanUpSome); err == nil {
		_ = s.awaitRun(ctx, workspace, step)
	}
	return nil
}

func (s *Store) enqueue(workspace string, from source, want Want, apply func(*Tx) error) (*change, error) {
	c := &change{apply: apply, want: want, party: party{from, want.For}}
	return c, s.add(workspace, c)
}

func (s *Store) add(workspace string, c *change) error {
	from, want := c.party.source, c.want
	c.done = make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("the store is closed")
	}
	w := s.writers[workspace]
	if w == nil {
		w = &writer{arrived: make(chan struct{}, 1)}
		s.writers[workspace] = w
		s.writing.Go(func() { s.drain(workspace, w) })
	}
	if from == fromAgent {
		if err := s.checkWaitingLimits(w, c); err != nil {
			return err
		}
		s.agentsBytes.Add(int64(want.Bytes))
	} else if from == fromPerson && w.interrupt != nil {
		w.interrupt()
	}
	s.arrivals++
	c.arrival = s.arrivals
	w.queueOf(c).add(c)
	select {
	case w.arrived <- struct{}{}:
	default:
	}
	return nil
}

func (s *Store) checkWaitingLimits(w *writer, c *change) error {
	count, bytes := 1, c.want.Bytes
	for _, l := range [...]*partyQueue{w.small.parties[c.party], w.large.parties[c.party]} {
		if l != nil {
			count, bytes = count+len(l.changes), bytes+l.bytes
		}
	}
	switch {
	case count > maxWaiting || bytes > maxWaitingBytes:
		return fault.New(fault.Unavailable, "too many proposals are waiting to be recorded (an agent may have %d, of %d MiB in all): try again shortly",
			maxWaiting, maxWaitingBytes>>20).After(time.Second)
	case bytes > largeChange && s.agentsBytes.Load() > maxNodeWaitingBytes:
		return fault.New(fault.Unavailable, "%d MiB of proposals are waiting to be recorded: try again shortly", maxNodeWaitingBytes>>20).After(time.Second)
	}
	return nil
}

// awaitRun returns a change's result. If ctx ends before the change is in a batch, it is never run.
func (s *Store) awaitRun(ctx context.Context, workspace string, c *change) error {
	if c.party.source == fromAgent {
		defer s.agentsBytes.Add(-int64(c.want.Bytes))
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		s.mu.Lock()
		w := s.writers[workspace]
		removed := w != nil && w.queueOf(c).remove(c)
		s.mu.Unlock()
		if removed {
			return ctx.Err()
		}
		<-c.done
	}
	return c.err
}

// drain commits batches until no more come. Whatever arrives during one commit can share the next.
func (s *Store) drain(workspace string, w *writer) {
	for idle := false; ; {
		s.mu.Lock()
		people, others := !w.people.empty(), !w.small.empty() || !w.large.empty()
		if !people && !others && idle {
			delete(s.writers, workspace)
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()
		switch {
		case people && !others:
			s.commitNext(workspace, w, true, nil)
		case people && w.peopleInARow < maxPeopleInARow:
			w.peopleInARow++
			s.commitNext(workspace, w, true, nil)
		case people:
			s.commitNext(workspace, w, false, nil)
		case others:
			s.commitInSlot(workspace, w)
		}
		idle = !people && !others && !w.awaitChange(s.waits)
	}
}

// commitInSlot commits a batch of agents' and the server's changes once it has a write slot. It
// gives up its place if a person's change arrives first.
func (s *Store) commitInSlot(workspace string, w *writer) {
	slots := s.db.WriteSlots()
	if !slots.TryAcquire(1) {
		ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
		defer cancel()
		s.mu.Lock()
		if w.interrupt = cancel; !w.people.empty() {
			cancel()
		}
		s.mu.Unlock()
		if err := slots.Acquire(ctx, 1); errors.Is(err, context.Canceled) {
			return
		} else if err != nil {
			s.commitNext(workspace, w, false, err)
			return
		}
	}
	defer slots.Release(1)
	s.commitNext(workspace, w, false, nil)
}

// commitNext commits the next batch of people's changes or of the others, or else answers it with a failure.
func (s *Store) commitNext(workspace string, w *writer, people bool, failure error) {
	s.mu.Lock()
	q, most := &w.people, maxBatch
	if w.interrupt = nil; !people {
		if q, w.peopleInARow = &w.small, 0; !w.large.empty() && (w.small.empty() || w.owedToSmall <= 0) {
			q, most = &w.large, 1
		}
	}
	batch := q.next(most)
	// Where transactions are slow, short batches would leave the writer no time for anything else.
	batchTime := min(max(s.batchTime, q.overhead), 4*s.batchTime)
	s.mu.Unlock()
	if failure != nil || len(batch) == 0 {
		answer(batch, failure)
		return
	}

	started := time.Now()
	left := s.commit(workspace, w, batch, batchTime)
	took := time.Since(started)

	s.mu.Lock()
	defer s.mu.Unlock()
	q.charge(batch[:len(batch)-len(left.unstarted)], took)
	q.putBack(left.unstarted)
	if left.unreachable != nil {
		for _, part := range q.again {
			answer(part, left.unreachable)
		}
		q.again = nil
	}
	for _, part := range slices.Backward(left.again) {
		if len(part) > 0 {
			q.again = append(q.again, part)
		}
	}
	switch q {
	case &w.large:
		w.owedToSmall = took
	case &w.small:
		w.owedToSmall -= took
	}
}

func (w *writer) awaitChange(ctx context.Context) bool {
	select {
	case <-w.arrived:
		return true
	case <-time.After(writerIdle):
	case <-ctx.Done():
	}
	return false
}
