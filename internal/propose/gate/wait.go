package gate

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
)

// MaxWait is the longest that one call waits.
const MaxWait = time.Minute

// ParseWait reads how long an agent asks to wait.
func ParseWait(text string) (time.Duration, error) {
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 || wait > MaxWait {
		return 0, fault.New(fault.Invalid, "wait is a duration from 0s to 60s, with its unit, such as 30s")
	}
	return wait, nil
}

// Status returns one of the agent's actions, once it is final or wait has passed.
func (g *Gate) Status(ctx context.Context, agent identity.Agent, id string, wait time.Duration) (action.Status, error) {
	if err := g.checkMayRead(ctx, agent); err != nil {
		return action.Status{}, err
	}
	a, err := ownAction(g.store.Read(ctx, agent.Workspace), agent, id)
	if err != nil {
		return action.Status{}, err
	}
	status := describe(a, false)
	later := g.await(ctx, agent, status, false, wait)
	if later == nil {
		return status, nil
	}
	if err := g.checkMayRead(ctx, agent); err != nil {
		return action.Status{}, err
	}
	return describe(later, false), nil
}

// checkMayRead keeps a result from a key that has been replaced, or has lost its delegator, even while it waited. An agent
// whose delegation has ended meanwhile is still told what became of its action.
func (g *Gate) checkMayRead(ctx context.Context, agent identity.Agent) error {
	view := g.store.Read(ctx, agent.Workspace)
	_, refusal := liveDelegation(view, agent)
	if refusal == nil {
		return nil
	}
	if d, err := view.Delegation(agent.Delegation); err != nil || d.State.Ended() {
		return err
	}
	return refusal
}
