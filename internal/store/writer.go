package store

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/countersign-gate/countersign/internal/fault"
)

const (
	// maxBatch bounds how long one workspace holds the lock, and maxWaiting how many agents' changes queue for it.
	maxBatch   = 256
	maxWaiting = 4096
	// maxProposals keeps batches small enough that one is being answered while the next is being written.
	maxProposals = 32
	// writeTimeout turns a database that hangs into an error.
	writeTimeout = 10 * time.Second
)

// writer is one workspace's queue of changes. It exists, with one goroutine, until it has been idle for [memoLife].
type writer struct {
	// urgent holds the changes of people and the executor, which go before the agents'. Store.mu guards both.
	urgent, waiting []*change
	arrived         chan struct{}
	last            handover
}

type change struct {
	apply func(*Tx) error
	want  Want
	// taken is set by whoever comes first: the writer, to run it, or the caller, to give up.
	taken atomic.Bool
	err   error
	done  chan struct{}
}

func (s *Store) submit(ctx context.Context, workspace string, want Want, apply func(*Tx) error, fromAgent bool) error {
	c := &change{apply: apply, want: want, done: make(chan struct{})}
	if err := s.enqueue(workspace, c, fromAgent); err != nil {
		return err
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		if c.taken.CompareAndSwap(false, true) {
			return ctx.Err()
		}
		<-c.done
	}
	return c.err
}

func (s *Store) enqueue(workspace string, c *change, fromAgent bool) error {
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
	switch {
	case !fromAgent:
		w.urgent = append(w.urgent, c)
	case len(w.waiting) < maxWaiting:
		w.waiting = append(w.waiting, c)
	default:
		return fault.New(fault.Unavailable, "too many proposals are waiting to be recorded: try again shortly").After(time.Second)
	}
	select {
	case w.arrived <- struct{}{}:
	default:
	}
	return nil
}

// drain commits batches until no more come. Whatever arrives during one commit shares the next.
func (s *Store) drain(workspace string, w *writer) {
	for idle := false; ; {
		s.mu.Lock()
		empty := len(w.urgent)+len(w.waiting) == 0
		if empty && idle {
			delete(s.writers, workspace)
			s.mu.Unlock()
			return
		}
		batch := take(take(nil, &w.urgent, maxBatch), &w.waiting, maxProposals)
		s.mu.Unlock()
		for len(batch) > 0 {
			batch = s.commit(workspace, w, batch)
		}
		idle = empty && !w.awaitChange(s.waits)
	}
}

func (w *writer) awaitChange(ctx context.Context) bool {
	select {
	case <-w.arrived:
		return true
	case <-time.After(memoLife):
	case <-ctx.Done():
	}
	return false
}

func take(batch []*change, queue *[]*change, most int) []*change {
	count := min(len(*queue), most)
	for _, c := range (*queue)[:count] {
		if c.taken.CompareAndSwap(false, true) {
			batch = append(batch, c)
		}
	}
	*queue = slices.Delete(*queue, 0, count)
	return batch
}

// commit runs a batch in one transaction, and only then answers its callers. A change that fails after it has written
// spoils the transaction: commit rolls back, answers that one, and returns the others to be run again.
func (s *Store) commit(workspace string, w *writer, batch []*change) (again []*change) {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	tx, err := s.begin(ctx, workspace, w.last)
	// The transaction changes the memo, so only its commit makes that true again.
	w.last = handover{}
	if err != nil {
		answer(batch, err)
		return nil
	}
	if err := tx.prefetch(batch); err != nil {
		tx.sql.rollback()
		answer(batch, err)
		return nil
	}
	for i, c := range batch {
		before := tx.writes
		c.err = c.run(tx)
		if c.err == nil {
			continue
		}
		if _, refusal := fault.Public(c.err); !refusal || tx.writes != before {
			tx.sql.rollback()
			if !refusal {
				s.writeFailed.Store(true)
			}
			close(c.done)
			return slices.Delete(batch, i, i+1)
		}
	}
	if err = tx.finish(); err == nil {
		w.last = tx.handOn()
	}
	if tx.writes > 0 {
		s.writeFailed.Store(err != nil)
	}
	answer(batch, err)
	return nil
}

func (c *change) run(tx *Tx) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	if tx.mustRestore && !c.want.restoring {
		return ErrWentBack
	}
	return c.apply(tx)
}

// answer wakes the callers. A failed commit voids refusals too, since they may rest on what was lost with it.
func answer(batch []*change, failure error) {
	for _, c := range batch {
		if failure != nil {
			c.err = failure
		}
		close(c.done)
	}
}
