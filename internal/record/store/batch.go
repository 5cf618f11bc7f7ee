package store

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// maxBatchTime ends a batch whose changes cost more than the meter can see, as rules that are slow to evaluate do.
const maxBatchTime = 50 * time.Millisecond

// batchWork is the work after which a batch takes no further change.
var batchWork = Work{Statements: 4000, Rows: 10_000, Bytes: 2 << 20}

// leftOver is what a transaction did not answer.
type leftOver struct {
	// again are to be run again, each as a batch. unstarted go back to wait.
	again     [][]*change
	unstarted []*change
	// unreachable is why no transaction could be begun.
	unreachable error
}

// commit runs a batch in one transaction, as far as it has time for, and only then answers its callers. A change that
// fails after it has written aborts the transaction. Those before it are then run again as a batch of their own, so
// that a second failure does not undo them a second time.
func (s *Store) commit(workspace string, w *writer, batch []*change, batchTime time.Duration) leftOver {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	tx, err := s.begin(ctx, workspace, w.last)
	// The transaction changes the cache, so only its commit makes that true again.
	w.last = lastCommit{}
	if err != nil {
		s.health.noteFailure(err, 0)
		answer(batch, err)
		return leftOver{unreachable: err}
	}
	if err := tx.prefetch(batch); err != nil {
		tx.meter.Rollback()
		return bisect(batch, nil, err)
	}
	var (
		unstarted []*change
		took      time.Duration
	)
	for i, c := range batch {
		if i > 0 && (took >= batchTime || tx.meter.total.reaches(batchWork)) {
			batch, unstarted = batch[:i], batch[i:]
			break
		}
		before := tx.writes
		c.run(tx)
		if took += c.took; c.err == nil {
			continue
		}
		_, refusal := fault.Public(c.err)
		if refusal && tx.writes == before {
			continue
		}
		tx.meter.Rollback()
		left := leftOver{again: [][]*change{batch[:i]}, unstarted: batch[i+1:]}
		// PostgreSQL reports a write's failure at a later read, so only a change that ran first is surely at fault.
		if !refusal && i > 0 {
			left.again = append(left.again, batch[i:i+1])
			return left
		}
		s.health.noteFailure(c.err, c.want.Bytes)
		close(c.done)
		return left
	}
	if err = tx.finish(); err == nil {
		w.last = tx.passCacheOn()
	} else {
		s.health.noteFailure(err, tx.meter.total.Bytes)
		if _, certain := errors.AsType[sqldb.RolledBack](err); certain {
			return bisect(batch, unstarted, err)
		}
	}
	answer(batch, err)
	return leftOver{unstarted: unstarted}
}

// bisect looks for the change that made a batch fail, by having each half run again.
func bisect(batch, unstarted []*change, failure error) leftOver {
	if len(batch) == 1 {
		answer(batch, failure)
		return leftOver{unstarted: unstarted}
	}
	return leftOver{again: [][]*change{batch[:len(batch)/2], batch[len(batch)/2:]}, unstarted: unstarted}
}

func (c *change) run(tx *Tx) {
	started := time.Now()
	tx.meter.start()
	tx.needsCleanUp = false
	defer func() {
		if cause := recover(); cause != nil {
			c.err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		work, err := tx.meter.stop()
		if err != nil {
			c.err = err
		}
		if tell := tx.store.options.Metered; tell != nil {
			tell(work)
		}
		c.took, c.needsCleanUp = time.Since(started), tx.needsCleanUp
	}()
	if tx.mustRestore && !c.want.restoring {
		c.err = ErrWentBack
	} else {
		c.err = c.prepared.run(tx, c.apply)
	}
}

// answer wakes the callers. A failed commit replaces refusals too, since they may depend on what was lost with it.
func answer(batch []*change, failure error) {
	for _, c := range batch {
		if failure != nil {
			c.err = failure
		}
		close(c.done)
	}
}
