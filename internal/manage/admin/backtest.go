package admin

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/backtest"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// maxBacktests is how many run at once on one node, since each reads a whole trail.
const maxBacktests = 2

// Backtest replays the history under a candidate. It is for those who may both read and apply, because a rule can probe
// any recorded parameter. emit is not called if it is refused.
func (s *Service) Backtest(ctx context.Context, caller identity.Caller, source []byte, emit func(backtest.Event) error) (backtest.Summary, error) {
	if err := caller.May(identity.Apply); err != nil {
		return backtest.Summary{}, err
	}
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return backtest.Summary{}, err
	}
	candidate, err := s.load(ctx, caller, source)
	if err != nil {
		return backtest.Summary{}, err
	}
	return s.replay(view, candidate, emit)
}

func (s *Service) replay(view *store.Reader, candidate *workspace.File, emit func(backtest.Event) error) (backtest.Summary, error) {
	defer s.backtests.Add(-1)
	if s.backtests.Add(1) > maxBacktests {
		return backtest.Summary{}, fault.New(fault.RateLimited, "other backtests are running: try again when they have finished").After(10 * time.Second)
	}
	return backtest.Run(view, candidate, emit)
}
