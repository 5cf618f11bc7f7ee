package admin

import (
	"context"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// RuleErrors lists, by name, the rules of the file in force that have failed to evaluate since they last changed.
func (s *Service) RuleErrors(ctx context.Context, caller identity.Caller) ([]store.RuleErrors, error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return nil, err
	}
	return view.RuleErrors(action.RulePrefix)
}
