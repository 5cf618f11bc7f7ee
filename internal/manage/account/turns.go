package account

import (
	"context"

	"github.com/countersign-gate/countersign/internal/base/capacity"
)

// newTurns checks two passwords at a time, since each takes argon2id's memory, and one for each source.
func newTurns() *capacity.Pool {
	return &capacity.Pool{What: "turns at checking passwords", Total: 2, Share: 1, Queue: 1024}
}

// inTurn runs work that hashes passwords, unless the caller has hung up by the time that its turn comes.
func (s *Service) inTurn(ctx context.Context, work func() error) error {
	source := capacity.Source(ctx)
	if err := s.turns.Acquire(ctx, source, 1); err != nil {
		return err
	}
	defer s.turns.Release(source, 1)
	if err := ctx.Err(); err != nil {
		return err
	}
	return work()
}
