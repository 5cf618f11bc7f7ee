package admin

import (
	"context"
	"slices"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Lifted reports on a lift of part of the kill switch.
type Lifted struct {
	StillOn []store.Pull `json:"still_on" nullable:"false" doc:"The pulls that are left. After an agent's lift, only those that still stop it."`
}

// Pulls lists the pulls of the kill switch that are in force, oldest first.
func (s *Service) Pulls(ctx context.Context, caller identity.Caller) ([]store.Pull, error) {
	return read(ctx, s, caller, (*store.Reader).Pulls)
}

// LiftPull lifts one pull of the kill switch, and returns those that are still on.
func (s *Service) LiftPull(ctx context.Context, by identity.Person, id string) (stillOn []store.Pull, err error) {
	return s.lift(ctx, by, func(tx *store.Tx, pulls []store.Pull) error {
		i := slices.IndexFunc(pulls, func(p store.Pull) bool { return p.ID == id })
		if i < 0 {
			return fault.New(fault.NotFound, "nothing was lifted: that pull of the kill switch has already been lifted, has run out, or was replaced by a longer one")
		}
		return tx.LiftPull(by, pulls[i])
	})
}

// LiftAgent takes an agent out of every pull that names it, and returns the pulls that still stop it.
func (s *Service) LiftAgent(ctx context.Context, by identity.Person, name string) (stillStopping []store.Pull, err error) {
	var agent *workspace.Agent
	stillOn, err := s.lift(ctx, by, func(tx *store.Tx, pulls []store.Pull) error {
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		agent = current.Agents[name]
		naming := slices.DeleteFunc(slices.Clone(pulls), func(p store.Pull) bool { return !slices.Contains(p.Agents, name) })
		switch others := pullsStopping(agent, pulls); {
		case len(naming) > 0:
		case len(others) > 0:
			return fault.New(fault.Conflict, "no pull names %s: it is stopped along with other agents by %s's pull %s, so lift that", name, others[0].By, others[0].ID)
		default:
			return fault.New(fault.NotFound, "no pull of the kill switch stops an agent named %q", name)
		}
		for i := 0; i < len(naming) && err == nil; i++ {
			err = tx.LiftAgent(by, naming[i], name)
		}
		return err
	})
	return pullsStopping(agent, stillOn), err
}

func (s *Service) lift(ctx context.Context, by identity.Person, change func(*store.Tx, []store.Pull) error) (stillOn []store.Pull, err error) {
	err = s.Store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		pulls, err := tx.Pulls()
		if err != nil {
			return err
		}
		if err := change(tx, pulls); err != nil {
			return err
		}
		stillOn, err = tx.Pulls()
		return err
	})
	return stillOn, err
}

// pullsStopping returns the pulls that name the agent, the one that it is within, or nobody. agent is nil if it has
// left the file.
func pullsStopping(agent *workspace.Agent, pulls []store.Pull) []store.Pull {
	return slices.DeleteFunc(slices.Clone(pulls), func(p store.Pull) bool { return agent == nil || !agent.NamedBy(p.Agents) })
}
