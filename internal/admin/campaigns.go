package admin

import (
	"context"
	"slices"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/store"
)

// maxCampaigns bounds the work that campaigns add to every verdict. The kill switch does not count.
const maxCampaigns = 100

// Campaigns lists the campaigns in force.
func (s *Service) Campaigns(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[store.Campaign], error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return paging.List[store.Campaign]{}, err
	}
	campaigns, err := view.Campaigns()
	if err != nil {
		return paging.List[store.Campaign]{}, err
	}
	return paging.Of(campaigns, page)
}

// StartCampaign starts a standing rule. Any member can pull the kill switch; the rest need an admin.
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
		started = store.Campaign{Campaign: campaign, StartedBy: by.Email, StartedAt: tx.Now}
		running := slices.IndexFunc(all, func(c store.Campaign) bool { return c.Name == campaign.Name })
		switch {
		case killSwitch && running >= 0:
			started.Campaign = widen(all[running].Campaign, campaign)
		case running >= 0:
			return fault.New(fault.Conflict, "the campaign %q is running: stop it first, or choose another name", campaign.Name)
		case !killSwitch && len(all) >= maxCampaigns:
			return fault.New(fault.Conflict, "%d campaigns are running: stop one, or move some into the file's rules", maxCampaigns)
		}
		return tx.StartCampaign(by, started.Campaign)
	})
	return started, err
}

// widen joins two pulls of the kill switch, so that pulling it again can never lift any of it.
func widen(on, again action.Campaign) action.Campaign {
	if len(on.Agents) == 0 || len(again.Agents) == 0 {
		on.Agents = nil
	} else {
		on.Agents = slices.Compact(slices.Sorted(slices.Values(slices.Concat(on.Agents, again.Agents))))
	}
	if again.Until.IsZero() || !on.Until.IsZero() && again.Until.After(on.Until) {
		on.Until = again.Until
	}
	return on
}

// StopCampaign ends a campaign, or lifts the kill switch.
func (s *Service) StopCampaign(ctx context.Context, by identity.Person, name string) error {
	return s.Store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		if _, running, err := tx.Campaign(name); err != nil {
			return err
		} else if !running {
			return fault.New(fault.NotFound, "no campaign named %q is running", name)
		}
		return tx.StopCampaign(by, name)
	})
}
