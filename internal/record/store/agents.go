package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// AgentRecord is what is known of an agent beyond the file.
type AgentRecord struct {
	ID         string
	Name       string
	FirstRun   bool
	HadVerdict bool
}

const selectAgents = `SELECT id, name, first_run, had_verdict FROM agents WHERE workspace = ?`

func scanAgent(row sqldb.Row, a *AgentRecord) error {
	return row.Scan(&a.ID, &a.Name, &a.FirstRun, &a.HadVerdict)
}

// Agent returns the agent of that name.
func (r *Reader) Agent(name string) (AgentRecord, error) {
	const mostNamed = 100
	return cached(r, &r.cache.agents, name, func() (AgentRecord, error) {
		agent, found, err := selectOne(r.ctx, r.q, scanAgent, selectAgents+` AND name = ?`, r.Workspace, name)
		if err != nil || found {
			return agent, err
		}
		names, err := selectAll(r.ctx, r.q, scanValue[string], `SELECT name FROM agents WHERE workspace = ? ORDER BY name LIMIT ?`, r.Workspace, mostNamed)
		slices.Sort(names)
		return agent, cmp.Or[error](err, fault.New(fault.NotFound, "the workspace file has no agent %q: it has %q", name, names))
	}, "agents")
}

// syncAgents starts each new agent on its first run, and ends each one that is gone. before is nil for the first file.
func (tx *Tx) syncAgents(actor string, before, file *workspace.File) error {
	if before != nil {
		tx.meter.allow(Work{Rows: len(before.Agents)})
	}
	stored, err := selectAll(tx.ctx, tx.q, scanAgent, selectAgents, tx.Workspace)
	if err != nil {
		return err
	}
	var added, endings [][]any
	known := map[string]bool{}
	for _, agent := range stored {
		if known[agent.Name] = true; file.Agents[agent.Name] == nil {
			endings = append(endings, []any{agent.ID, tx.Workspace, actor, micros(tx.Now)})
		}
	}
	for name := range file.Agents {
		if !known[name] {
			added = append(added, []any{tx.Workspace, name, NewID(tx.Now), true, false})
		}
	}
	if err := tx.insertRows(`INSERT INTO agents (workspace, name, id, first_run, had_verdict) VALUES`, ``, added); err != nil || endings == nil {
		return err
	}
	return tx.removeAgents(endings)
}

// removeAgents revokes the agents' delegations, however many they are: see endings.go.
func (tx *Tx) removeAgents(endings [][]any) error {
	// As a value, the subquery is one look-up for each row, whatever the planner believes of the tables' sizes.
	hasEnded := func(id string) string { return `(SELECT 1 FROM endings e WHERE e.id = ` + id + `) IS NOT NULL` }
	tx.needsCleanUp = true
	return errors.Join(
		tx.insertRows(`INSERT INTO endings (id, workspace, actor, ended_at) VALUES`, ``, endings),
		tx.exec(`DELETE FROM agents WHERE workspace = ? AND `+hasEnded(`agents.id`), tx.Workspace),
		// A new agent of such a name has earned no rule. The subject of a suggestion starts with the agent's id.
		tx.exec(`DELETE FROM insights WHERE workspace = ? AND kind = ? AND `+hasEnded(`substr(insights.subject, 1, 32)`), tx.Workspace, string(RuleSuggested)),
	)
}

func (tx *AgentTx) noteVerdict(name string) error {
	agent, err := tx.Agent(name)
	if err != nil || agent.HadVerdict {
		return err
	}
	return tx.update(`UPDATE agents SET had_verdict = TRUE WHERE workspace = ? AND name = ?`, tx.Workspace, name)
}

// EndFirstRun records a person's sign-off.
func (tx *Tx) EndFirstRun(by identity.Person, name string) error {
	if err := tx.update(`UPDATE agents SET first_run = FALSE WHERE workspace = ? AND name = ? AND first_run`, tx.Workspace, name); err != nil {
		return err
	}
	return tx.record(trail.Row{Event: "agent.first_run_ended", Actor: by.Actor(), Agent: name})
}
