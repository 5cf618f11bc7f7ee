package store

import (
	"context"
	"errors"
)

// FailNextCommit has the next commit report failure, after it has been saved or without.
func (s *Store) FailNextCommit(saved bool) { s.db = &failing{database: s.db, saved: saved} }

type failing struct {
	database
	saved, spent bool
}

func (f *failing) begin(ctx context.Context, workspace string) (transaction, error) {
	tx, err := f.database.begin(ctx, workspace)
	if err != nil || f.spent {
		return tx, err
	}
	f.spent = true
	return failingTx{tx, f.saved}, nil
}

type failingTx struct {
	transaction
	saved bool
}

func (tx failingTx) commit(ctx context.Context, signals []Signal) error {
	if !tx.saved {
		tx.rollback()
	} else if err := tx.transaction.commit(ctx, signals); err != nil {
		return err
	}
	return errors.New("the commit's answer was lost")
}

const MaxWaiting = maxWaiting

// Waiting counts the changes that wait for a workspace's writer.
func (s *Store) Waiting(workspace string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.writers[workspace]; w != nil {
		return len(w.urgent) + len(w.waiting)
	}
	return 0
}
