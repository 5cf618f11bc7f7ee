package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// maxCampaigns bounds the work that campaigns add to every verdict. The kill switch does not count.
const maxCampaigns = 100

// Campaigns lists the campaigns in force, with their errors.
func (s *Service) Campaigns(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[store.Campaign], error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return paging.List[store.Campaign]{}, err
	}
	campaigns, err := view.Campaigns()
	if err != nil {
		return paging.List[store.Campaign]{}, err
	}
	failing, err := view.RuleErrors(action.CampaignPrefix)
	if err != nil {
		return paging.List[store.Campaign]{}, err
	}
	for _, e := range failing {
		if i := slices.IndexFunc(campaigns, func(c store.Campaign) bool { return action.CampaignPrefix+c.Name == e.Rule }); i >= 0 {
			campaigns[i].Errors = &e
		}
	}
	return paging.Of(campaigns, page)
}

// StartCampaign starts a campaign. Any member can pull the kill switch; the rest need an admin.
func (s *Service) StartCampaign(ctx context.Context, by identity.Person, campaign action.Campaign) (started store.Campaign, err error) {
	least, killSwitch := identity.Admin, campaign.Name == action.KillSwitch
	if killSwitch {
		least = identity.Member
	}
	err = s.Store.WriteAs(ctx, by, least, func(tx *store.Tx) error {
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		if err := current.CheckCampaign(campaign); err != nil {
			return fault.New(fault.Invalid, "%v", err)
		}
		if !campaign.InForce(tx.Now) {
			return fault.New(fault.Invalid, "until is in the past: give a later time, or none")
		}
		all, err := tx.Campaigns()
		if err != nil {
			return err
		}
		others := slices.DeleteFunc(all, func(c store.Campaign) bool { return c.Name == action.KillSwitch })
		switch {
		case killSwitch:
		case slices.ContainsFunc(others, func(c store.Campaign) bool { return c.Name == campaign.Name }):
			return fault.New(fault.Conflict, "the campaign %q is running: stop it first, or choose another name", campaign.Name)
		case len(others) >= maxCampaigns:
			return fault.New(fault.Conflict, "%d campaigns are running: stop one, or move some into the file's rules", maxCampaigns)
		}
		if err := tx.StartCampaign(by, campaign); err != nil {
			return err
		}
		started, _, err = tx.Campaign(campaign.Name)
		return err
	})
	return started, err
}

// StopCampaign ends a campaign, or lifts every pull of the kill switch.
func (s *Service) StopCampaign(ctx context.Context, by identity.Person, name string) error {
	return s.Store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		if _, running, err := tx.Campaign(name); err != nil || !running {
			return cmp.Or[error](err, fault.New(fault.NotFound, "no campaign named %q is running", name))
		}
		return tx.StopCampaign(by, name)
	})
}
