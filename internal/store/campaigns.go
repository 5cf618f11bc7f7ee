package store

import (
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/trail"
)

// Campaign is a standing rule with who started it.
type Campaign struct {
	action.Campaign
	StartedBy string    `json:"started_by"`
	StartedAt time.Time `json:"started_at"`
}

// Campaigns lists the campaigns in force, oldest first.
func (r *Reader) Campaigns() ([]Campaign, error) {
	if r.memo.campaigns == nil {
		all, err := selectAll(r.ctx, r.q, func(row scanner) (c Campaign, err error) {
			err = row.Scan(jsonOf(&c.Campaign), &c.StartedBy, asTime{&c.StartedAt})
			return c, err
		}, `SELECT rule, started_by, started_at FROM campaigns WHERE workspace = ? ORDER BY seq`, r.Workspace)
		if err != nil {
			return nil, err
		}
		r.memo.campaigns = &all
	}
	return slices.DeleteFunc(slices.Clone(*r.memo.campaigns), func(c Campaign) bool { return !c.InForce(r.Now) }), nil
}

// Campaign returns the campaign of that name, if it is in force.
func (r *Reader) Campaign(name string) (Campaign, bool, error) {
	campaigns, err := r.Campaigns()
	if i := slices.IndexFunc(campaigns, func(c Campaign) bool { return c.Name == name }); i >= 0 {
		return campaigns[i], true, nil
	}
	return Campaign{}, false, err
}

// StartCampaign puts a campaign in force, in the place of any other of its name.
func (tx *Tx) StartCampaign(by identity.Person, campaign action.Campaign) error {
	return tx.startCampaign(by.Actor(), by.Email, campaign)
}

func (tx *Tx) startCampaign(actor, startedBy string, campaign action.Campaign) error {
	rule, err := encode(campaign)
	if err != nil {
		return err
	}
	tx.memo.campaigns = nil
	if err := tx.record(trail.Row{Event: "campaign.started", Actor: actor, Subject: campaign.Name,
		Details: map[string]string{"campaign": rule}}); err != nil {
		return err
	}
	return tx.exec(`INSERT INTO campaigns (workspace, name, seq, rule, started_by, started_at) VALUES (?, ?, ?, ?, ?, ?)
		ON CONFLICT (workspace, name) DO UPDATE
		SET seq = excluded.seq, rule = excluded.rule, started_by = excluded.started_by, started_at = excluded.started_at`,
		tx.Workspace, campaign.Name, tx.headSeq, rule, startedBy, micros(tx.Now))
}

// StopCampaign ends a campaign.
func (tx *Tx) StopCampaign(by identity.Person, name string) error {
	tx.memo.campaigns = nil
	if err := tx.update(`DELETE FROM campaigns WHERE workspace = ? AND name = ?`, tx.Workspace, name); err != nil {
		return err
	}
	return tx.record(trail.Row{Event: "campaign.stopped", Actor: by.Actor(), Subject: name})
}
