package admin

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// RuleErrors lists, by name, the rules of the file in force that have failed to evaluate since they last changed.
func (s *Service) RuleErrors(ctx context.Context, caller identity.Caller) ([]store.RuleErrors, error) {
	return read(ctx, s, caller, func(view *store.Reader) ([]store.RuleErrors, error) { return view.RuleErrors(action.RulePrefix) })
}

// Shadows reports what each shadowed rule would have done since a time.
func (s *Service) Shadows(ctx context.Context, caller identity.Caller, since time.Time) ([]store.ShadowFinding, error) {
	return read(ctx, s, caller, func(view *store.Reader) ([]store.ShadowFinding, error) { return view.Shadows(since) })
}
