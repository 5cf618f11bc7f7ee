package store

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

const (
	// Large is the size from which nothing is parsed, masked, encoded or hashed under a workspace's lock.
	Large = 16 << 10
	// heavy is the size from which that work waits for a slot, unless it is for a person, so that it leaves a processor free.
	heavy = 256 << 10
	// maxRounds is how often a change may find under the lock that it lacks something.
	maxRounds = 16
)

// errUnprepared ends a run that lacks something large. It is a refusal, so that it aborts no batch unless it has written.
var errUnprepared = fault.New(fault.Unavailable, "what this needs keeps changing: try again").After(time.Second)

// preparation holds the large work of one change, which is done before the change takes the lock.
type preparation struct {
	done []preparedWork
	// outside is set while the work can be done, as in a dry run. slots is nil for a person's change.
	outside *Reader
	slots   *semaphore.Weighted
	// lacking is what the last run under the lock did not find.
	lacking *preparedWork
}

type preparedWork struct {
	key, result any
	size        int
	work        func(*Reader) (any, error)
}

// Prepare returns the result of work, which costs in proportion to size and depends only on what key holds. Under the
// lock, work of [Large] size is never run: its result is there from before, or else the change ends with an error that
// it must return, and is run again once the work has been done. So work must use only the reader that it is given, and
// its result must not be changed in place.
func Prepare[K, T any](r *Reader, size int, key K, work func(*Reader) (T, error)) (result T, err error) {
	if r.preparation == nil || size < Large {
		return work(r)
	}
	viewer := r.viewer
	found, err := r.preparation.find(preparedWork{key: key, size: size, work: func(outside *Reader) (any, error) {
		return work(outside.store.Read(outside.ctx, outside.Workspace).SeenBy(viewer))
	}})
	result, _ = found.(T)
	return result, err
}

func (p *preparation) find(wanted preparedWork) (any, error) {
	for _, known := range p.done {
		// Slices that are the same in memory are equal at once.
		if reflect.DeepEqual(known.key, wanted.key) {
			return known.result, nil
		}
	}
	if p.outside != nil {
		return p.do(wanted)
	}
	if p.lacking == nil {
		p.lacking = &wanted
	}
	return nil, errUnprepared
}

func (p *preparation) do(wanted preparedWork) (_ any, err error) {
	if p.slots != nil && wanted.size >= heavy {
		if err := p.slots.Acquire(p.outside.ctx, 1); err != nil {
			return nil, err
		}
		defer p.slots.Release(1)
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	if wanted.result, err = wanted.work(p.outside); err == nil {
		p.done = append(p.done, preparedWork{key: wanted.key, result: wanted.result})
	}
	return wanted.result, err
}

// run runs a change with what has been prepared for it.
func (p *preparation) run(tx *Tx, apply func(*Tx) error) error {
	q := tx.q
	p.lacking, tx.preparation, tx.large = nil, p, largePayloads{Querier: q, reader: &tx.Reader, since: tx.point.Seq}
	tx.q = &tx.large
	defer func() { tx.q, tx.preparation = q, nil }()
	if err := apply(tx); p.lacking == nil {
		return err
	}
	return errUnprepared
}

// await returns the result of a change, which is run again for as long as it lacks something large.
func (s *Store) await(ctx context.Context, workspace string, c *change) error {
	defer func() { c.prepared = preparation{} }()
	for round := 1; ; round++ {
		err := s.awaitRun(ctx, workspace, c)
		if !errors.Is(err, errUnprepared) || c.prepared.lacking == nil || round == maxRounds {
			return err
		}
		if err := s.prepareChange(ctx, workspace, c); err != nil {
			return err
		}
		if err := s.add(workspace, c); err != nil {
			return err
		}
	}
}

// prepareChange does a change's large work: what it was found to lack, and all that a dry run reaches. A dry run is
// outside the lock and its writes are dropped. What it returns means nothing, since it does not see them.
func (s *Store) prepareChange(ctx context.Context, workspace string, c *change) error {
	p := &c.prepared
	if p.outside = s.Read(ctx, workspace); c.party.source != fromPerson {
		p.slots = s.heavySlots
	}
	dropped := &droppedWrites{Querier: p.outside.q}
	defer func() {
		// The run under the lock reports a panic.
		_ = recover()
		p.outside, c.want.Bytes = nil, max(c.want.Bytes, dropped.bytes)
	}()
	if p.lacking != nil {
		// A payload that is not there was written by a batch that failed, or has just been erased.
		if _, err := p.do(*p.lacking); err != nil && !errors.Is(err, errNoPayload) {
			return err
		}
	}
	if tx, err := s.newTx(ctx, workspace, dropped, lastCommit{}); err == nil {
		// The meter ends a change that waits to read what it has written.
		tx.meter.start()
		_ = p.run(tx, c.apply)
	}
	return nil
}

// droppedWrites is the transaction of a dry run.
type droppedWrites struct {
	sqldb.Querier
	bytes int
}

func (d *droppedWrites) Exec(ctx context.Context, sql string, args []any, _ bool) error {
	return d.Insert(ctx, sql, args)
}

func (d *droppedWrites) Insert(_ context.Context, _ string, args []any) error {
	d.bytes += sizeOf(args...)
	return nil
}

func (d *droppedWrites) Commit(context.Context, []string) error { return errUnprepared }

func (d *droppedWrites) Rollback() {}
