package policy

import (
	"reflect"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/expr"
)

// Effort says how large a budget an evaluation gets.
type Effort int

// The efforts. Whatever finishes with a quick one has the same result with a full one.
const (
	// Quick is enough for an ordinary proposal, and little enough to spend on one that is denied anyway, or under a lock.
	Quick Effort = iota
	// Full is the limit.
	Full
)

const quickSteps = 25_000

func (e Effort) budget(bytes int) *worklimit.Budget {
	if e == Quick {
		return worklimit.NewBudget(quickSteps)
	}
	return expr.BudgetFor(bytes)
}

// Unfinished reports whether a quick effort was not enough. The proposal is denied as it stands.
func (p *Prepared) Unfinished() bool { return p.unfinished }

// InScope reports whether the agent may propose the action.
func (p *Prepared) InScope() bool { return p.inScope }

// foresight is what the campaigns and the rules that read the time made of a proposal, shortly before its verdict.
type foresight struct {
	campaigns []action.Campaign
	// ofCampaigns has an entry for each campaign, and ofRules only those that matter.
	ofCampaigns, ofRules []finding
}

// Foresee returns a proposal for which [EvaluateQuickly] will succeed, unless a campaign starts first. If the campaigns
// and the rules that read the time are too much for that, they are run now, and the parsed documents are let go.
func (p *Prepared) Foresee(campaigns []action.Campaign, now time.Time) *Prepared {
	if !p.Valid() || p.foreseen != nil {
		return p
	}
	campaigns = p.covering(campaigns, now)
	for _, c := range campaigns {
		_, _ = p.file.Condition(c) // Running it reports the error.
	}
	if _, finished := p.runLate(Quick, campaigns, now); finished && p.bytes <= quickSteps {
		return p
	}
	seen, _ := p.runLate(Full, campaigns, now)
	ahead := *p
	ahead.foreseen, ahead.Variables = &seen, nil
	return &ahead
}

// late returns the findings that could not be prepared, campaigns first, with those that were.
func (p *Prepared) late(effort Effort, campaigns []action.Campaign, now time.Time) (found []finding, finished bool) {
	campaigns = p.covering(campaigns, now)
	seen := p.foreseen
	if seen == nil {
		ran, finished := p.runLate(effort, campaigns, now)
		return append(slices.DeleteFunc(ran.ofCampaigns, finding.idle), ran.ofRules...), finished
	}
	// What follows a campaign that used up the budget has not run, so the deny must not end with the campaign.
	if len(campaigns) < len(seen.campaigns) && slices.ContainsFunc(seen.ofCampaigns, finding.ranOut) {
		return nil, false
	}
	for _, c := range campaigns {
		i := slices.IndexFunc(seen.campaigns, func(other action.Campaign) bool {
			return c.Name == other.Name && c.If == other.If && c.Then == other.Then && reflect.DeepEqual(c.Agents, other.Agents)
		})
		if i < 0 {
			return nil, false
		}
		if !seen.ofCampaigns[i].idle() {
			found = append(found, seen.ofCampaigns[i])
		}
	}
	return append(found, seen.ofRules...), true
}
