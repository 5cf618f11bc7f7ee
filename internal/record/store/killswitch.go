package store

import (
	"slices"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// maxPulls is how many pulls one person has in force before each further one is stored agent by agent. That bounds
// their number without refusing a pull or changing what it stops.
const maxPulls = 20

// pullPrefix starts the name that a pull is stored under. No campaign's name has a colon.
const pullPrefix = action.KillSwitch + ":"

// Pull is one pull of the kill switch. Its id is never used again, and what it stops never grows.
type Pull struct {
	ID     string    `json:"id"`
	Agents []string  `json:"agents,omitzero" doc:"Absent if it stops every agent."`
	Until  time.Time `json:"until,omitzero"`
	By     string    `json:"pulled_by"`
	At     time.Time `json:"pulled_at"`
}

func (p Pull) campaign() action.Campaign {
	return action.Campaign{Name: action.KillSwitch, Agents: p.Agents, Until: p.Until}
}

func (p Pull) outlasts(until time.Time) bool {
	return p.Until.IsZero() || !until.IsZero() && !until.After(p.Until)
}

func (c Campaign) isPull() bool { return c.Name == action.KillSwitch }

func pullsAmong(rows []Campaign) (pulls []Pull) {
	for _, c := range rows {
		if c.isPull() {
			pulls = append(pulls, Pull{strings.TrimPrefix(c.key, pullPrefix), c.Agents, c.Until, c.StartedBy, c.StartedAt})
		}
	}
	return pulls
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// killSwitchOf sums up the pulls in force: who is stopped now, when the last pull ends, and who pulled last.
func killSwitchOf(pulls []Pull) Campaign {
	latest := pulls[len(pulls)-1]
	c := Campaign{Campaign: action.Campaign{Name: action.KillSwitch, Until: latest.Until}, StartedBy: latest.By, StartedAt: latest.At, Pulls: pulls}
	all := false
	for _, p := range pulls {
		if c.Agents, all = append(c.Agents, p.Agents...), all || len(p.Agents) == 0; p.outlasts(c.Until) {
			c.Until = p.Until
		}
	}
	if c.Agents = sortedSet(c.Agents); all {
		c.Agents = nil
	}
	return c
}

// Pulls lists the pulls of the kill switch that are in force, oldest first.
func (r *Reader) Pulls() ([]Pull, error) {
	rows, err := r.campaignRows()
	return pullsAmong(rows), err
}

// pullWork is the most that adding or lifting one pull takes.
var pullWork = Work{Statements: 12, Rows: 12}

// pull adds a pull. A person has one for each set of agents, which is the one that lasts longest.
func (tx *Tx) pull(actor string, p Pull) error {
	if err := tx.deleteEndedCampaigns(); err != nil {
		return err
	}
	pulls, err := tx.Pulls()
	if err != nil {
		return err
	}
	own, name := map[string]Pull{}, func(agents []string) string { return strings.Join(sortedSet(agents), " ") }
	for _, other := range pulls {
		if other.By == p.By {
			own[name(other.Agents)] = other
		}
	}
	sets := [][]string{sortedSet(p.Agents)}
	if _, known := own[name(p.Agents)]; !known && len(own) >= maxPulls && len(sets[0]) > 1 {
		sets = slices.Collect(slices.Chunk(sets[0], 1))
	}
	for i := 0; i < len(sets) && err == nil; i++ {
		p.ID, p.Agents = NewID(tx.Now), sets[i]
		err = tx.storePull(actor, p, own[name(p.Agents)])
	}
	return err
}

// storePull takes the zero pull for earlier if the person has none for those agents.
func (tx *Tx) storePull(actor string, p, earlier Pull) error {
	tx.meter.allow(pullWork)
	details := map[string]string{"pull": p.ID}
	if earlier.ID != "" {
		if earlier.outlasts(p.Until) {
			return nil
		}
		details["replaces"] = earlier.ID
		if err := tx.deleteCampaign(pullPrefix + earlier.ID); err != nil {
			return err
		}
	}
	return tx.insertCampaign(actor, Campaign{Campaign: p.campaign(), StartedBy: p.By, key: pullPrefix + p.ID}, details)
}

// LiftPull ends one pull.
func (tx *Tx) LiftPull(by identity.Person, p Pull) error {
	if err := tx.deleteCampaign(pullPrefix + p.ID); err != nil {
		return err
	}
	return tx.recordLift(by, p, p.Agents)
}

// LiftAgent takes an agent out of a pull that names it.
func (tx *Tx) LiftAgent(by identity.Person, p Pull, agent string) error {
	rest := p
	if rest.Agents = slices.DeleteFunc(slices.Clone(p.Agents), func(name string) bool { return name == agent }); len(rest.Agents) == 0 {
		return tx.LiftPull(by, p)
	}
	if err := tx.update(`UPDATE campaigns SET rule = ? WHERE workspace = ? AND name = ?`, jsonOf(new(rest.campaign())), tx.Workspace, pullPrefix+p.ID); err != nil {
		return err
	}
	return tx.recordLift(by, p, []string{agent})
}

func (tx *Tx) liftAll(by identity.Person) error {
	pulls, err := tx.Pulls()
	for i := 0; i < len(pulls) && err == nil; i++ {
		tx.meter.allow(pullWork)
		if err = tx.deleteCampaign(pullPrefix + pulls[i].ID); err == nil {
			err = tx.record(liftRow(by, pulls[i], pulls[i].Agents, i < len(pulls)-1))
		}
	}
	return err
}

func (tx *Tx) recordLift(by identity.Person, p Pull, agents []string) error {
	left, err := tx.Pulls()
	if err != nil {
		return err
	}
	return tx.record(liftRow(by, p, agents, len(left) > 0))
}

// liftRow keeps campaign.stopped for the lift that turns the kill switch off.
func liftRow(by identity.Person, p Pull, agents []string, stillOn bool) trail.Row {
	row := trail.Row{Event: "campaign.stopped", Actor: by.Actor(), Subject: action.KillSwitch, Details: map[string]string{"pull": p.ID, "pulled_by": p.By}}
	if stillOn {
		row.Event = "campaign.pull_lifted"
	}
	if len(agents) > 0 {
		row.Details["agents"] = strings.Join(agents, " ")
	}
	return row
}
