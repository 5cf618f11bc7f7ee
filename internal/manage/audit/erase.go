package audit

import (
	"context"
	"errors"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const (
	// retentionBatch is how many actions one round erases.
	retentionBatch = 200
	// purgeTries outlasts the server's own reads. Writes can run between the tries.
	purgeTries = 40
)

// erase deletes a settled action's payloads for good. Doing so twice is harmless.
func (s *Service) erase(ctx context.Context, by identity.Person, id string) error {
	for erased := false; !erased; {
		if err := s.Store.WriteAs(ctx, by, identity.Owner, func(tx *store.Tx) error {
			a, err := tx.Action(id)
			if err == nil {
				err = tx.Erase(by.Actor(), a)
				erased = a.Erased
			}
			return err
		}); err != nil {
			return err
		}
		s.purged.Store(false)
	}
	return s.purgeNow(ctx)
}

func (s *Service) purgeNow(ctx context.Context) (err error) {
	for range purgeTries {
		if err = s.Store.Purge(ctx); err == nil {
			return nil
		}
	}
	s.purged.Store(false)
	return fault.New(fault.Unavailable, "it is erased, but its bytes are still in the log, which the server empties as soon as it can: %v", err).After(time.Second)
}

func (s *Service) purgeIfNeeded(ctx context.Context) error {
	if s.purged.Swap(true) {
		return nil
	}
	err := s.Store.Purge(ctx)
	if err != nil {
		s.purged.Store(false)
	}
	return err
}

// EraseExpired erases the payloads that have outlived their workspace's retention period.
func (s *Service) EraseExpired(ctx context.Context) error {
	workspaces, err := s.Store.Workspaces(ctx)
	for _, id := range workspaces {
		err = errors.Join(err, s.eraseExpiredIn(ctx, id))
	}
	return errors.Join(err, s.purgeIfNeeded(ctx))
}

func (s *Service) eraseExpiredIn(ctx context.Context, id string) error {
	for {
		view := s.Store.Read(ctx, id)
		current, err := view.Policy()
		if err != nil || current.Retention == 0 {
			return err
		}
		due, err := view.Erasable(view.Now.Add(-current.Retention), retentionBatch)
		if err != nil || len(due) == 0 {
			return err
		}
		s.purged.Store(false)
		err = s.Store.WriteEach(ctx, due, func(tx *store.Tx, a *store.Action) error { return tx.Erase(identity.Gateway, a) })
		// A conflict is a lookup that is still under way, which the next round finds finished.
		if fault.Is(err, fault.Conflict) {
			return nil
		} else if err != nil || len(due) < retentionBatch {
			return err
		}
	}
}
