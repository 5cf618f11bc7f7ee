package admin

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/backtest"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// mostBacktests is how many run at once on one node, since each reads a whole trail.
const mostBacktests = 2

// Load reads a candidate for the caller's workspace.
func Load(caller identity.Caller, source []byte) (*workspace.File, error) {
	file, err := workspace.Load(workspace.Source{Name: "workspace", Data: source})
	if err != nil {
		return nil, fault.New(fault.Invalid, "the file does not load, so the last version stays in force:\n%v", err)
	}
	if id := caller.Principal().Workspace; file.ID != id {
		return nil, fault.New(fault.Forbidden, "the file is for the workspace %q, and you are in %q: set workspace.id to %[2]s, "+
			"or add a workspace with serve --apply", file.ID, id)
	}
	return file, nil
}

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
	candidate, err := Load(caller, source)
	if err != nil {
		return backtest.Summary{}, err
	}
	return s.replay(view, candidate, emit)
}

func (s *Service) replay(view *store.Reader, candidate *workspace.File, emit func(backtest.Event) error) (backtest.Summary, error) {
	defer s.backtests.Add(-1)
	if s.backtests.Add(1) > mostBacktests {
		return backtest.Summary{}, fault.New(fault.RateLimited, "other backtests are running: try again when they have finished").After(10 * time.Second)
	}
	return backtest.Run(view, candidate, emit)
}

// Shadows reports what each shadowed rule would have done since a time.
func (s *Service) Shadows(ctx context.Context, caller identity.Caller, since time.Time) ([]store.ShadowFinding, error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return nil, err
	}
	return view.Shadows(since)
}

// Versions lists the latest versions of the file, newest first.
func (s *Service) Versions(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[store.Version], error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return paging.List[store.Version]{}, err
	}
	return view.Versions(page)
}

// Source returns the text of one version of the file.
func (s *Service) Source(ctx context.Context, caller identity.Caller, version int) ([]byte, error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return nil, err
	}
	return view.Source(version)
}

// Suggestion is an insight, with the backtest of its rule if it offers one.
type Suggestion struct {
	store.Insight
	Backtest *backtest.Summary `json:"backtest,omitzero"`
}

// Insight returns one insight. A suggested rule is tried on the history as it is now.
func (s *Service) Insight(ctx context.Context, caller identity.Caller, id string) (suggestion Suggestion, err error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return suggestion, err
	}
	if suggestion.Insight, err = view.Insight(id); err != nil || suggestion.Rule == "" {
		return suggestion, err
	}
	candidate, err := withRule(view, suggestion.Insight)
	if err != nil {
		return suggestion, err
	}
	summary, err := s.replay(view, candidate, func(backtest.Event) error { return nil })
	suggestion.Backtest = &summary
	return suggestion, err
}

func withRule(r *store.Reader, insight store.Insight) (*workspace.File, error) {
	if insight.Rule == "" {
		return nil, fault.New(fault.Conflict, "this insight offers no rule")
	}
	current, err := r.Policy()
	if err != nil {
		return nil, err
	}
	file, err := workspace.Load(workspace.Source{Name: "workspace", Data: current.Text()},
		workspace.Source{Name: "the suggestion", Data: []byte("# Suggested by Countersign, from people's approvals.\nrules:\n" + insight.Rule)})
	if err != nil {
		return nil, fault.New(fault.Conflict, "the rule no longer fits the workspace file, so dismiss it:\n%v", err)
	}
	return file, nil
}

// AcceptSuggestion adds a suggested rule to the file, in a person's name.
func (s *Service) AcceptSuggestion(ctx context.Context, by identity.Person, id string) (applied Applied, err error) {
	err = s.Store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		insight, err := tx.Insight(id)
		if err != nil {
			return err
		}
		file, err := withRule(&tx.Reader, insight)
		if err != nil {
			return err
		}
		if err := tx.CloseInsight(by, "insight.accepted", insight); err != nil {
			return err
		}
		applied = Applied{Changed: true, Warnings: file.Warnings}
		applied.Version, err = tx.StoreVersion(by.Actor(), file)
		return err
	})
	return applied, err
}
