package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/ledger"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Agent is an agent of the file, with its status.
type Agent struct {
	Name       string          `json:"name"`
	Within     string          `json:"within,omitempty"`
	Scopes     []string        `json:"scopes" nullable:"false"`
	Delegators []string        `json:"delegators" nullable:"false" doc:"Who may delegate it besides owners and admins: addresses, or role:member."`
	FirstRun   bool            `json:"first_run"`
	HadVerdict bool            `json:"had_verdict" doc:"A first run can be ended once this is true."`
	Budgets    []ledger.Budget `json:"budgets" nullable:"false" doc:"Empty for a member who may not delegate it."`
	StoppedBy  []store.Pull    `json:"stopped_by,omitempty" doc:"The pulls of the kill switch that stop it, oldest first."`
}

func describeAgent(r *store.Reader, file *workspace.File, name string) (Agent, error) {
	record, err := r.Agent(name)
	if err != nil {
		return Agent{}, err
	}
	spec := file.Agents[name]
	if spec == nil {
		return Agent{}, fault.New(fault.NotFound, "the agent %q has only just been added: try again", name)
	}
	agent := Agent{Name: name, Scopes: spec.Scopes, Delegators: spec.MemberDelegators(), FirstRun: record.FirstRun, HadVerdict: record.HadVerdict}
	if spec.Within != nil {
		agent.Within = spec.Within.Name
	}
	pulls, err := r.Pulls()
	if err != nil {
		return Agent{}, err
	}
	agent.StoppedBy = pullsStopping(spec, pulls)
	if sees, err := r.SeesSpendOf(name); err != nil || !sees {
		return agent, err
	}
	agent.Budgets, err = decide.Budgets(r, store.Delegation{Agent: name})
	return agent, err
}

// Agents lists the agents by name.
func (s *Service) Agents(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[Agent], error) {
	view, current, err := s.readWithPolicy(ctx, caller)
	if err != nil {
		return paging.List[Agent]{}, err
	}
	names, err := paging.Of(slices.Sorted(maps.Keys(current.Agents)), page)
	if err != nil {
		return paging.List[Agent]{}, err
	}
	return paging.Map(names, func(name string) (Agent, error) { return describeAgent(view, current.File, name) })
}

// Agent returns one agent.
func (s *Service) Agent(ctx context.Context, caller identity.Caller, name string) (Agent, error) {
	view, current, err := s.readWithPolicy(ctx, caller)
	if err != nil {
		return Agent{}, err
	}
	return describeAgent(view, current.File, name)
}

// EndFirstRun signs an agent's first run off. There must be something to have looked at: a verdict.
func (s *Service) EndFirstRun(ctx context.Context, by identity.Person, name string) (agent Agent, err error) {
	err = s.Store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		if agent, err = describeAgent(&tx.Reader, current.File, name); err != nil || !agent.FirstRun {
			return err
		}
		if !agent.HadVerdict {
			return fault.New(fault.Conflict, "%s has not proposed anything yet: let it run, look at what it does, then sign it off", name)
		}
		agent.FirstRun = false
		return tx.EndFirstRun(by, name)
	})
	return agent, err
}
