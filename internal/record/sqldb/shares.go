package sqldb

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

// shareTimeout is how long a read waits for its share, so that a burst is served and a database that hangs is an error.
const shareTimeout = 30 * time.Second

// shares keep some of a pool's connections free for people's changes and for short reads that are not an agent's,
// such as the check of a session. Those take no share.
type shares struct {
	// writes is taken by a batch that is not people's, and reads by every long read and every read for an agent.
	writes, reads *semaphore.Weighted
	// A long read first takes one of these, so that long reads leave connections for short ones.
	longForAgents, longForOthers *semaphore.Weighted
	longReads                    int64
}

// newShares shares out a pool that both reads and writes.
func newShares(connections int) *shares {
	quarter := int64(max(connections/4, 1))
	common := semaphore.NewWeighted(max(int64(connections)-quarter, 1))
	return &shares{common, common, semaphore.NewWeighted(quarter), semaphore.NewWeighted(quarter), quarter}
}

type (
	forAgentKey struct{}
	longKey     struct{}
)

// ForAgent marks the reads of a context as an agent's.
func ForAgent(ctx context.Context) context.Context {
	return context.WithValue(ctx, forAgentKey{}, true)
}

// Long marks the reads of a context as ones whose rows can be large, or very many.
func Long(ctx context.Context) context.Context { return context.WithValue(ctx, longKey{}, true) }

// read runs a query once it has the shares that it needs.
func (s *shares) read(ctx context.Context, query func() error) error {
	byAgent, long := ctx.Value(forAgentKey{}) != nil, ctx.Value(longKey{}) != nil
	if long {
		first := s.longForOthers
		if byAgent {
			first = s.longForAgents
		}
		if err := acquire(ctx, first); err != nil {
			return err
		}
		defer first.Release(1)
	}
	if long || byAgent {
		if err := acquire(ctx, s.reads); err != nil {
			return err
		}
		defer s.reads.Release(1)
	}
	return query()
}

func acquire(ctx context.Context, share *semaphore.Weighted) error {
	if share.TryAcquire(1) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, shareTimeout)
	defer cancel()
	return share.Acquire(ctx, 1)
}
