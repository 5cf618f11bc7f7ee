package capacity

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/countersign-gate/countersign/internal/base/fault"
)

// Pool is an amount of which each owner may hold a share. Only what fits in an owner's share queues for the whole, so
// one owner's flood does not delay another's call.
type Pool struct {
	// What names it in a refusal.
	What         string
	Total, Share int64
	// Queue is how many calls of one owner may wait, and MaxWait for how long.
	Queue   int
	MaxWait time.Duration

	mu     sync.Mutex
	all    *semaphore.Weighted
	owners map[string]*share
}

type share struct {
	*semaphore.Weighted
	held    int64
	waiting int
}

// Acquire waits for an amount of at most the share. It gives up when ctx ends.
func (p *Pool) Acquire(ctx context.Context, owner string, amount int64) error {
	p.mu.Lock()
	s := p.shareOf(owner)
	if taken := p.try(s, amount); taken || s.waiting >= p.Queue {
		p.mu.Unlock()
		if taken {
			return nil
		}
		return p.shareUsed()
	}
	s.waiting++
	p.mu.Unlock()

	waitCtx, cancel := context.WithTimeout(ctx, cmp.Or(p.MaxWait, DefaultMaxWait))
	defer cancel()
	var refusal error
	if s.Acquire(waitCtx, amount) != nil {
		refusal = p.shareUsed()
	} else if p.all.Acquire(waitCtx, amount) != nil {
		s.Release(amount)
		refusal = fault.New(fault.Unavailable, "this node's %s (%s) is in use: send this again shortly", p.What, formatAmount(p.Total)).After(time.Second)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.waiting--; refusal == nil {
		s.held += amount
		return nil
	}
	p.forgetIdle(owner, s)
	return cmp.Or(ctx.Err(), refusal)
}

// tryAcquire is Acquire without the wait.
func (p *Pool) tryAcquire(owner string, amount int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.shareOf(owner)
	defer p.forgetIdle(owner, s)
	return p.try(s, amount)
}

// Release returns what was acquired.
func (p *Pool) Release(owner string, amount int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.owners[owner]
	p.all.Release(amount)
	s.Release(amount)
	s.held -= amount
	p.forgetIdle(owner, s)
}

func (p *Pool) try(s *share, amount int64) bool {
	if !s.TryAcquire(amount) {
		return false
	}
	if !p.all.TryAcquire(amount) {
		s.Release(amount)
		return false
	}
	s.held += amount
	return true
}

func (p *Pool) shareOf(owner string) *share {
	if p.all == nil {
		p.all, p.owners = semaphore.NewWeighted(p.Total), map[string]*share{}
	}
	if p.owners[owner] == nil {
		p.owners[owner] = &share{Weighted: semaphore.NewWeighted(p.Share)}
	}
	return p.owners[owner]
}

func (p *Pool) forgetIdle(owner string, s *share) {
	if s.held == 0 && s.waiting == 0 {
		delete(p.owners, owner)
	}
}

func (p *Pool) shareUsed() error {
	return fault.New(fault.RateLimited, "this caller's share of the %s (%s) is taken by its other calls: send fewer at once, and this one again",
		p.What, formatAmount(p.Share)).After(time.Second)
}

func formatAmount(amount int64) string {
	if amount >= 1<<20 {
		return fmt.Sprintf("%d MiB", amount>>20)
	}
	return fmt.Sprintf("%d at a time", amount)
}
