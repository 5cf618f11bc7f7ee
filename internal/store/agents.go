package store

import (
	"maps"
	"slices"

	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/trail"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// AgentRecord is what is known of an agent beyond the file.
type AgentRecord struct {
	ID         string
	Name       string
	FirstRun   bool
	HadVerdict bool
}

func (r *Reader) agents() (map[string]AgentRecord, error) {
	if r.memo.agents != nil {
		return r.memo.agents, nil
	}
	list, err := selectAll(r.ctx, r.q, func(row scanner) (a AgentRecord, err error) {
		err = row.Scan(&a.ID, &a.Name, &a.FirstRun, &a.HadVerdict)
		return a, err
	}, `SELECT id, name, first_run, had_verdict FROM agents WHERE workspace = ?`, r.Workspace)
	if err != nil {
		return nil, err
	}
	r.memo.agents = make(map[string]AgentRecord, len(list))
	for _, agent := range list {
		r.memo.agents[agent.Name] = agent
	}
	return r.memo.agents, nil
}

// Agent returns the agent of that name.
func (r *Reader) Agent(name string) (AgentRecord, error) {
	agents, err := r.agents()
	agent, found := agents[name]
	if err == nil && !found {
		return agent, fault.New(fault.NotFound, "the workspace file has no agent %q: it has %q", name, slices.Sorted(maps.Keys(agents)))
	}
	return agent, err
}

// syncAgents starts each new agent on its first run, and revokes the delegations of each one that is gone.
func (tx *Tx) syncAgents(actor string, file *workspace.File) error {
	known, err := tx.agents()
	if err != nil {
		return err
	}
	defer func() { tx.memo.agents = nil }()
	for name := range file.Agents {
		if _, exists := known[name]; !exists {
			if err := tx.exec(`INSERT INTO agents (workspace, name, id, first_run, had_verdict) VALUES (?, ?, ?, TRUE, FALSE)`,
				tx.Workspace, name, NewID(tx.Now)); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if file.Agents[name] == nil {
			if err := tx.removeAgent(actor, known[name]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (tx *Tx) removeAgent(actor string, agent AgentRecord) error {
	live, err := tx.delegationsWhere(`agent_id = ? AND state IN ('running', 'paused') ORDER BY seq`, agent.ID)
	if err != nil {
		return err
	}
	for _, delegation := range live {
		if err := tx.SetDelegationState(actor, delegation, Revoked); err != nil {
			return err
		}
	}
	// A new agent of this name has earned no rule.
	if err := tx.exec(`DELETE FROM insights WHERE workspace = ? AND kind = ? AND subject LIKE ?`,
		tx.Workspace, string(RuleSuggested), agent.ID+" %"); err != nil {
		return err
	}
	return tx.update(`DELETE FROM agents WHERE workspace = ? AND name = ?`, tx.Workspace, agent.Name)
}

func (tx *AgentTx) noteVerdict(name string) error {
	agent, err := tx.Agent(name)
	if err != nil || agent.HadVerdict {
		return err
	}
	tx.memo.agents = nil
	return tx.update(`UPDATE agents SET had_verdict = TRUE WHERE workspace = ? AND name = ?`, tx.Workspace, name)
}

// EndFirstRun records a person's sign-off.
func (tx *Tx) EndFirstRun(by identity.Person, name string) error {
	tx.memo.agents = nil
	if err := tx.update(`UPDATE agents SET first_run = FALSE WHERE workspace = ? AND name = ? AND first_run`, tx.Workspace, name); err != nil {
		return err
	}
	return tx.record(trail.Row{Event: "agent.first_run_ended", Actor: by.Actor(), Agent: name})
}
