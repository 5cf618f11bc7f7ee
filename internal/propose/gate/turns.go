package gate

import (
	"context"
	"math"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// newTurns lets one agent's proposals be evaluated on half the cores.
func newTurns() *capacity.Pool {
	return &capacity.Pool{What: "turns at evaluating proposals", Total: math.MaxInt64, Share: capacity.HalfTheCores(), Queue: math.MaxInt}
}

// prepare evaluates a proposal in its agent's turn, and has whatever is evaluated later take a turn too.
func (g *Gate) prepare(ctx context.Context, current store.Policy, agent identity.Agent, p action.Proposal) (*decide.Case, error) {
	owner := agent.Workspace + " " + agent.Name
	if err := g.turns.Acquire(ctx, owner, 1); err != nil {
		return nil, err
	}
	defer g.turns.Release(owner, 1)
	c, err := g.decider.Prepare(current, agent.Name, p)
	if err != nil {
		return nil, err
	}
	c.InTurn = func(evaluate func()) error {
		if err := g.turns.Acquire(ctx, owner, 1); err != nil {
			return err
		}
		defer g.turns.Release(owner, 1)
		evaluate()
		return nil
	}
	return c, nil
}
