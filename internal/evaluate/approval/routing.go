package approval

import (
	"slices"
	"time"
)

// Named is the approvers that one rule names. Step is the last of its steps that has been reached.
type Named struct {
	Rule   string     `json:"rule"`
	Steps  [][]string `json:"steps"`
	Step   int        `json:"step"`
	Quorum int        `json:"quorum"`
}

// Routing says who is asked, and when that next changes.
type Routing struct {
	// Named has each matched rule that names approvers. Every one of them must be satisfied.
	Named []Named `json:"named,omitempty"`
	// Steps is the workspace's own list, for want of such a rule, and Step the last one reached.
	Steps [][]string `json:"steps"`
	Step  int        `json:"step"`
	// Quorum is how many different people must approve in all.
	Quorum int `json:"quorum"`
	// Version is that of the workspace file which gave the steps and the quorum.
	Version int `json:"version,omitzero"`
	// Unapprovable says that too few people are in the steps, reached or not. Reported says that an insight tells of it.
	Unapprovable bool `json:"unapprovable,omitzero"`
	Reported     bool `json:"reported,omitzero"`
	// Each of these times is zero once it has fired for the last time.
	InsightAt  time.Time `json:"insight_at,omitzero"`
	EscalateAt time.Time `json:"escalate_at,omitzero"`
	// Paused is set once the request has paused its delegation, which it does only once.
	Paused bool `json:"paused,omitzero"`
}

// AsksAs reports whether two routings have the same approvers and quorum.
func (r Routing) AsksAs(other Routing) bool {
	return r.Quorum == other.Quorum && r.Unapprovable == other.Unapprovable && SameSteps(r.Steps, other.Steps) &&
		slices.EqualFunc(r.Named, other.Named, func(a, b Named) bool {
			return a.Quorum == b.Quorum && a.Step == b.Step && SameSteps(a.Steps, b.Steps)
		})
}

// NeedsOne reports whether any one approval is sure to be enough.
func (r Routing) NeedsOne() bool { return r.Quorum <= 1 && len(r.Named) <= 1 }

// SameSteps reports whether two lists of approvers are equal.
func SameSteps(a, b [][]string) bool { return slices.EqualFunc(a, b, slices.Equal) }

// Rules is what one version of the workspace file says about who approves an action.
type Rules struct {
	Version int
	// Named has the matched rules that name approvers, and Steps is the workspace's own list.
	Named []Named
	Steps [][]string
	// Quorum is the largest of any matched rule.
	Quorum int
	// Partial says that some rules could not run, as on parameters that are no longer valid.
	Partial bool
}

// Route gives a routing the approvers and the quorum that the rules call for. Its deadlines stay.
func (p Panel) Route(routing Routing, rules Rules) Routing {
	named := slices.Clone(rules.Named)
	// Neither waiting until a rule about the time of day stops matching, nor a rule that could not run, may lower the
	// quorum or drop the rule's approvers.
	keep := rules.Version == routing.Version || rules.Partial
	if keep {
		rules.Quorum = max(rules.Quorum, routing.Quorum)
	}
	for _, was := range routing.Named {
		if keep && !slices.ContainsFunc(named, func(is Named) bool { return is.Rule == was.Rule }) {
			named = append(named, was)
		}
		for i := range named {
			if SameSteps(named[i].Steps, was.Steps) && (named[i].Rule == was.Rule || len(named) == 1) {
				named[i].Step = was.Step
			}
		}
	}
	switch {
	case len(named) > 0:
		routing.Steps, routing.Step = nil, 0
	case !SameSteps(rules.Steps, routing.Steps):
		routing.Steps = rules.Steps
		routing.Step, _ = p.nextStep(Named{Steps: rules.Steps}, 0)
	}
	routing.Named, routing.Quorum, routing.Version = named, rules.Quorum, rules.Version
	return p.Recheck(routing)
}

// routeChanged is [Panel.Route] for other content, which owes nothing to the rules that matched before.
func (p Panel) routeChanged(routing Routing, rules Rules) Routing {
	routing.Version = 0
	return p.Route(routing, rules)
}

// Recheck brings a routing into line with the people that there are now. A rule passes over steps with nobody in them.
func (p Panel) Recheck(routing Routing) Routing {
	routing.Named = slices.Clone(routing.Named)
	last := routing
	last.Named, last.Step = slices.Clone(routing.Named), len(routing.Steps)
	for i, named := range routing.Named {
		first, _ := p.nextStep(named, 0)
		routing.Named[i].Step, last.Named[i].Step = max(named.Step, first), len(named.Steps)
	}
	routing.Unapprovable = !p.Met(last, p.Approvers(last))
	return routing
}

// Escalate moves on to the next step that has anyone in it, for each rule that the approvals do not satisfy. It returns
// the furthest step that it moved to, and false if there is none.
func (p Panel) Escalate(routing Routing, approvedBy []string) (_ Routing, step int, moved bool) {
	if len(routing.Named) == 0 {
		if step, moved = p.nextStep(Named{Steps: routing.Steps}, routing.Step+1); moved {
			routing.Step = step
		}
		return routing, step, moved
	}
	short := count(p.Approvers(routing), approvedBy) < routing.Quorum && !slices.ContainsFunc(routing.Named, func(n Named) bool { return !p.satisfied(n, approvedBy) })
	routing.Named = slices.Clone(routing.Named)
	for i, named := range routing.Named {
		if next, found := p.nextStep(named, named.Step+1); found && (short || !p.satisfied(named, approvedBy)) {
			routing.Named[i].Step, step, moved = next, max(step, next), true
		}
	}
	return routing, step, moved
}
