package store

import (
	"errors"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// Campaign is a campaign with who started it.
type Campaign struct {
	action.Campaign
	StartedBy string      `json:"started_by"`
	StartedAt time.Time   `json:"started_at"`
	Pulls     []Pull      `json:"pulls,omitempty" doc:"The kill switch's pulls, oldest first. The other fields sum them up."`
	Errors    *RuleErrors `json:"errors,omitzero" doc:"Present once it has failed to evaluate. It denies each action that it fails on."`

	// key is the name column: a campaign's name, or a pull's id after pullPrefix.
	key string
}

// campaignRows returns the campaigns and the kill switch's pulls that are in force, oldest first.
func (r *Reader) campaignRows() ([]Campaign, error) {
	all, err := r.storedCampaigns()
	return slices.DeleteFunc(slices.Clone(all), func(c Campaign) bool { return !c.InForce(r.Now) }), err
}

func (r *Reader) storedCampaigns() ([]Campaign, error) {
	return cached(r, &r.cache.campaigns, r.Workspace, func() ([]Campaign, error) {
		return selectAll(r.ctx, r.q, func(row sqldb.Row, c *Campaign) error {
			return row.Scan(&c.key, jsonOf(&c.Campaign), &c.StartedBy, asTime{&c.StartedAt})
		}, `SELECT name, rule, started_by, started_at FROM campaigns WHERE workspace = ? ORDER BY seq`, r.Workspace)
	}, "campaigns")
}

// Campaigns lists the campaigns in force, oldest first. The kill switch is one entry, however often it was pulled.
func (r *Reader) Campaigns() ([]Campaign, error) {
	rows, err := r.campaignRows()
	pulls := pullsAmong(rows)
	if len(pulls) == 0 {
		return rows, err
	}
	first := slices.IndexFunc(rows, Campaign.isPull)
	return slices.Insert(slices.DeleteFunc(rows, Campaign.isPull), first, killSwitchOf(pulls)), nil
}

// Campaign returns the campaign of that name, if it is in force.
func (r *Reader) Campaign(name string) (Campaign, bool, error) {
	campaigns, err := r.Campaigns()
	if i := slices.IndexFunc(campaigns, func(c Campaign) bool { return c.Name == name }); i >= 0 {
		return campaigns[i], true, nil
	}
	return Campaign{}, false, err
}

// StartCampaign puts a campaign in force, in the place of any other of its name, or pulls the kill switch.
func (tx *Tx) StartCampaign(by identity.Person, campaign action.Campaign) error {
	if campaign.Name == action.KillSwitch {
		return tx.pull(by.Actor(), Pull{Agents: campaign.Agents, Until: campaign.Until, By: by.Email})
	}
	// One of this name may have run out, and its errors are not this one's.
	if err := errors.Join(tx.deleteEndedCampaigns(), tx.forgetRuleErrors(action.CampaignPrefix+campaign.Name)); err != nil {
		return err
	}
	return tx.insertCampaign(by.Actor(), Campaign{Campaign: campaign, StartedBy: by.Email, key: campaign.Name}, map[string]string{})
}

func (tx *Tx) insertCampaign(actor string, c Campaign, details map[string]string) error {
	rule, err := encode(c.Campaign)
	if err != nil {
		return err
	}
	details["campaign"] = rule
	if err := tx.record(trail.Row{Event: "campaign.started", Actor: actor, Subject: c.Name, Details: details}); err != nil {
		return err
	}
	return tx.exec(`INSERT INTO campaigns (workspace, name, seq, rule, started_by, started_at) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (workspace, name) DO UPDATE
		SET seq = excluded.seq, rule = excluded.rule, started_by = excluded.started_by, started_at = excluded.started_at`,
		tx.Workspace, c.key, tx.point.Seq, rule, c.StartedBy, micros(tx.Now))
}

// deleteEndedCampaigns keeps those that have run out from piling up, since every verdict reads them all.
func (tx *Tx) deleteEndedCampaigns() error {
	all, err := tx.storedCampaigns()
	if err != nil {
		return err
	}
	for _, c := range all {
		if !c.InForce(tx.Now) && !tx.StepIsFull() {
			if err := tx.deleteCampaign(c.key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (tx *Tx) deleteCampaign(key string) error {
	if err := tx.forgetRuleErrors(action.CampaignPrefix + key); err != nil {
		return err
	}
	return tx.update(`DELETE FROM campaigns WHERE workspace = ? AND name = ?`, tx.Workspace, key)
}

// StopCampaign ends a campaign, or lifts every pull of the kill switch.
func (tx *Tx) StopCampaign(by identity.Person, name string) error {
	if name == action.KillSwitch {
		return tx.liftAll(by)
	}
	if err := tx.deleteCampaign(name); err != nil {
		return err
	}
	return tx.record(trail.Row{Event: "campaign.stopped", Actor: by.Actor(), Subject: name})
}
