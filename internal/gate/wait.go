package gate

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/store"
)

const (
	// MaxWait is the longest that one call waits.
	MaxWait = time.Minute
	// lookAgain bounds the delay when a signal from another node is lost.
	lookAgain = 10 * time.Second
	// maxWaiting bounds the calls that wait on one node. Beyond it they are answered at once.
	maxWaiting = 20_000
)

// Status returns one of the agent's actions, once it is final or wait has passed.
func (g *Gate) Status(ctx context.Context, agent identity.Agent, id string, wait time.Duration) (action.Status, error) {
	a, err := ownAction(g.store.Read(ctx, agent.Workspace), agent, id)
	if err != nil {
		return action.Status{}, err
	}
	return describe(g.await(ctx, agent.Workspace, a, wait), false), nil
}

// await returns the action once it is final, or else as it was last seen: a wait that runs out is not a refusal.
func (g *Gate) await(ctx context.Context, workspace string, a *store.Action, wait time.Duration) *store.Action {
	defer g.waiting.Add(-1)
	if g.waiting.Add(1) > maxWaiting || wait <= 0 || a.State.Final() {
		return a
	}
	finished, stop := g.store.Watch(store.Signal{Kind: store.ActionFinished, Workspace: workspace, Name: a.ID})
	defer stop()
	deadline := time.NewTimer(min(wait, MaxWait))
	defer deadline.Stop()
	for last := false; ; {
		if latest, err := g.store.Read(ctx, workspace).Action(a.ID); err == nil {
			a = latest
		}
		if last || a.State.Final() {
			return a
		}
		select {
		case <-finished:
		case <-time.After(lookAgain):
		case <-deadline.C:
			last = true
		case <-g.closing:
			last = true
		case <-ctx.Done():
			return a
		}
	}
}
