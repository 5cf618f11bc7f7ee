package approval

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// Rules is what one version of the workspace file says about who approves an action.
type Rules struct {
	Version int
	// Named has the matched rules that name approvers, and Steps is the workspace's own list.
	Named []action.RuleApprovers
	Steps [][]string
	// Quorum is the largest of any matched rule.
	Quorum int
	// Partial says that some rules could not run, as on parameters that are no longer valid.
	Partial bool
}

// Route gives a routing the approvers and the quorum that the rules call for. Its deadlines stay.
func (c Candidates) Route(routing action.Routing, rules Rules) action.Routing {
	named := slices.Clone(rules.Named)
	// Neither waiting until a rule about the time of day stops matching, nor a rule that could not run, may lower the
	// quorum or drop the rule's approvers.
	keep := rules.Version == routing.Version || rules.Partial
	if keep {
		rules.Quorum = max(rules.Quorum, routing.Quorum)
	}
	for _, was := range routing.Named {
		if keep && !slices.ContainsFunc(named, func(is action.RuleApprovers) bool { return is.Rule == was.Rule }) {
			named = append(named, was)
		}
		for i := range named {
			if action.SameSteps(named[i].Steps, was.Steps) && (named[i].Rule == was.Rule || len(named) == 1) {
				named[i].Step = was.Step
			}
		}
	}
	switch {
	case len(named) > 0:
		routing.Steps, routing.Step = nil, 0
	case !action.SameSteps(rules.Steps, routing.Steps):
		routing.Steps = rules.Steps
		routing.Step, _ = c.nextStep(action.RuleApprovers{Steps: rules.Steps}, 0)
	}
	routing.Named, routing.Quorum, routing.Version = named, rules.Quorum, rules.Version
	return c.Recheck(routing)
}

// routeChanged is [Candidates.Route] for other content, to which the rules that matched before do not apply.
func (c Candidates) routeChanged(routing action.Routing, rules Rules) action.Routing {
	routing.Version = 0
	return c.Route(routing, rules)
}

// Recheck brings a routing into line with the people that there are now. A rule skips steps with nobody in them.
func (c Candidates) Recheck(routing action.Routing) action.Routing {
	routing.Named = slices.Clone(routing.Named)
	last := routing
	last.Named, last.Step = slices.Clone(routing.Named), len(routing.Steps)
	for i, named := range routing.Named {
		first, _ := c.nextStep(named, 0)
		routing.Named[i].Step, last.Named[i].Step = max(named.Step, first), len(named.Steps)
	}
	routing.Unapprovable = !c.Met(last, c.Approvers(last))
	return c.WithRecipients(routing)
}

// Escalate moves on to the next step that has anyone in it, for each rule that the approvals do not satisfy. It returns
// the furthest step that it moved to, and false if there is none.
func (c Candidates) Escalate(routing action.Routing, approvedBy []string) (_ action.Routing, step int, moved bool) {
	if len(routing.Named) == 0 {
		if step, moved = c.nextStep(action.RuleApprovers{Steps: routing.Steps}, routing.Step+1); moved {
			routing.Step = step
		}
		return c.WithRecipients(routing), step, moved
	}
	short := count(c.Approvers(routing), approvedBy) < routing.Quorum && !slices.ContainsFunc(routing.Named, func(n action.RuleApprovers) bool { return !c.satisfied(n, approvedBy) })
	routing.Named = slices.Clone(routing.Named)
	for i, named := range routing.Named {
		if next, found := c.nextStep(named, named.Step+1); found && (short || !c.satisfied(named, approvedBy)) {
			routing.Named[i].Step, step, moved = next, max(step, next), true
		}
	}
	return c.WithRecipients(routing), step, moved
}
