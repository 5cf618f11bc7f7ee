package admin

import (
	"context"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/backtest"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Suggestion is an insight, with the backtest of its rule if it offers one.
type Suggestion struct {
	store.Insight
	Backtest *backtest.Summary `json:"backtest,omitzero"`
}

// Insight returns one insight. A suggested rule is tried on the history as it is now.
func (s *Service) Insight(ctx context.Context, caller identity.Caller, id string) (suggestion Suggestion, err error) {
	view, current, err := s.readWithPolicy(ctx, caller)
	if err != nil {
		return suggestion, err
	}
	if suggestion.Insight, err = view.Insight(id); err != nil || suggestion.Rule == "" {
		return suggestion, err
	}
	candidate, err := withRule(current, suggestion.Insight)
	if err != nil {
		return suggestion, err
	}
	summary, err := s.replay(view, candidate, func(backtest.Event) error { return nil })
	suggestion.Backtest = &summary
	return suggestion, err
}

func withRule(current store.Policy, insight store.Insight) (*workspace.File, error) {
	if insight.Rule == "" {
		return nil, fault.New(fault.Conflict, "this insight offers no rule")
	}
	file, err := workspace.LoadAsIs(workspace.Source{Name: "workspace", Data: current.Text()},
		workspace.Source{Name: "the suggestion", Data: []byte("# Suggested by Countersign, from people's approvals.\nrules:\n" + insight.Rule)})
	if err != nil {
		return nil, fault.New(fault.Conflict, "the rule no longer fits the workspace file, so dismiss it:\n%v", err)
	}
	return file, nil
}

// AcceptSuggestion adds a suggested rule to the file, in a person's name.
func (s *Service) AcceptSuggestion(ctx context.Context, by identity.Person, id string) (applied Applied, err error) {
	if err := by.Require(identity.Admin); err != nil {
		return applied, err
	}
	err = decide.RetryIfStale(func() error {
		view := s.Store.Read(ctx, by.Workspace)
		insight, err := view.Insight(id)
		if err != nil {
			return err
		}
		current, err := view.Policy()
		if err != nil {
			return err
		}
		file, err := withRule(current, insight)
		if err != nil {
			return err
		}
		next, err := view.PrepareVersion(current, file)
		if err != nil {
			return err
		}
		return s.Store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
			if _, err := tx.Insight(id); err != nil {
				return err
			}
			if err := decide.CheckInForce(&tx.Reader, current); err != nil {
				return err
			}
			if err := tx.CloseInsight(by, "insight.accepted", insight); err != nil {
				return err
			}
			applied = Applied{Changed: true, Warnings: file.Warnings}
			applied.Version, err = tx.StoreVersion(by.Actor(), next)
			return err
		})
	})
	return applied, err
}
