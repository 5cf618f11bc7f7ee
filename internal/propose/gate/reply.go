package gate

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// reply describes an action that has been recorded, once it is final or wait has passed if it was released.
func (g *Gate) reply(ctx context.Context, agent identity.Agent, a *store.Action, replayed bool, wait time.Duration) (_ action.Status, err error) {
	id, state := a.ID, a.State
	if replayed {
		// It was read under the lock, where nothing may wait for memory.
		if capacity.Keep(ctx, 0); !capacity.TryLoad(ctx, a.Size()) {
			if a, err = g.store.Read(ctx, agent.Workspace).Action(id); err != nil {
				refusal, _ := fault.Public(err)
				return action.Status{}, fault.New(refusal.Kind, "this is recorded as %s, and its state is %s. Only the reply could not be made: %s",
					id, state, refusal.Message).WithState(string(state)).After(time.Second)
			}
		}
	}
	status := describe(a, replayed)
	if status.State == action.Held {
		return status, nil
	}
	if later := g.await(ctx, agent, status, !replayed, wait); later != nil {
		return describe(later, replayed), nil
	}
	return status, nil
}

// await keeps only the description meanwhile, since the parameters may be large.
func (g *Gate) await(ctx context.Context, agent identity.Agent, known action.Status, fresh bool, wait time.Duration) *store.Action {
	if known.State.Final() || wait <= 0 {
		return nil
	}
	capacity.Keep(ctx, len(known.Parameters)+len(known.Result))
	return g.store.Await(ctx, agent.Workspace, known.TraceID, known.State, fresh, min(wait, MaxWait))
}
