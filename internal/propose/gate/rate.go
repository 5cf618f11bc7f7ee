package gate

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// burstSeconds is how many seconds' worth of proposals an agent may send at once.
const burstSeconds = 10

type agentKey struct{ workspace, name string }

// rates limits each agent on this node.
type rates struct {
	mu       sync.Mutex
	limiters map[agentKey]*rate.Limiter
}

func (r *rates) take(current store.Policy, agent identity.Agent, now time.Time) error {
	spec := current.Agents[agent.Name]
	if spec == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := agentKey{agent.Workspace, agent.Name}
	limiter := r.limiters[key]
	if limiter == nil || limiter.Limit() != rate.Limit(spec.Rate) {
		limiter = rate.NewLimiter(rate.Limit(spec.Rate), burstSeconds*spec.Rate)
		r.limiters[key] = limiter
	}
	if !limiter.AllowN(now, 1) {
		return fault.New(fault.RateLimited, "the agent %q may propose %d times a second: slow down, and send this again with the same key",
			agent.Name, spec.Rate).After(time.Second)
	}
	return nil
}
