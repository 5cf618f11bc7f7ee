package store

import (
	"context"
	"errors"
	"time"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// FailNextCommit has the next commit report failure, after it has been saved or without.
func (s *Store) FailNextCommit(saved bool) { s.db = &failing{DB: s.db, saved: saved} }

type failing struct {
	sqldb.DB
	saved, spent bool
}

func (f *failing) Begin(ctx context.Context, workspace string) (sqldb.Tx, error) {
	tx, err := f.DB.Begin(ctx, workspace)
	if err != nil || f.spent {
		return tx, err
	}
	f.spent = true
	return failingTx{tx, f.saved}, nil
}

type failingTx struct {
	sqldb.Tx
	saved bool
}

func (tx failingTx) Commit(ctx context.Context, messages []string) error {
	if !tx.saved {
		tx.Rollback()
	} else if err := tx.Tx.Commit(ctx, messages); err != nil {
		return err
	}
	return errors.New("the commit's answer was lost")
}

const (
	MaxWaiting      = maxWaiting
	MaxWaitingBytes = maxWaitingBytes
	MaxLogBytes     = 32 << 20
)

// SetBatchTime sets how long a batch goes on taking changes.
func (s *Store) SetBatchTime(d time.Duration) { s.batchTime = d }

// Exec and Count run any statement in a change.
func (tx *AgentTx) Exec(sql string, args ...any) error { return tx.exec(sql, args...) }

func (r *Reader) Count(sql string) (int, error) {
	count, _, err := selectOne(r.ctx, r.q, scanValue[int], sql)
	return count, err
}

// HoldRead starts a long read, and calls during at its first row.
func (r *Reader) HoldRead(during func()) error {
	return r.q.Query(r.long(), `SELECT seq FROM trail ORDER BY seq LIMIT 1`, nil, func(sqldb.Row) error { during(); return nil })
}

// TakeAllSlots stands for other workspaces' batches that have the database, until the function that it returns is called.
func (s *Store) TakeAllSlots() (release func()) {
	slots, taken := s.db.WriteSlots(), int64(0)
	for slots.TryAcquire(1) {
		taken++
	}
	return func() { slots.Release(taken) }
}

// Waiting counts the changes that wait for a workspace's writer.
func (s *Store) Waiting(workspace string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.writers[workspace]; w != nil {
		return w.people.count + w.small.count + w.large.count
	}
	return 0
}

// IsDryRun reports whether the change is running outside the lock, with its writes dropped.
func (tx *AgentTx) IsDryRun() bool { return tx.preparation.outside != nil }

// ExecKeepingCache stands for a write whose caller fails to bring the cache up to date.
func (tx *AgentTx) ExecKeepingCache(sql string) error { return tx.updateKeepingCache(sql) }
