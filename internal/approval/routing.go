package approval

import (
	"slices"
	"strings"
	"time"
)

// Routing says who is asked, and when that next changes.
type Routing struct {
	// Steps is the list of approvers, and Step the last one reached.
	Steps  [][]string `json:"steps"`
	Step   int        `json:"step"`
	Quorum int        `json:"quorum"`
	// Version is that of the workspace file which gave the steps and the quorum.
	Version int `json:"version,omitzero"`
	// Each of these times is zero once it has fired for the last time.
	InsightAt  time.Time `json:"insight_at,omitzero"`
	EscalateAt time.Time `json:"escalate_at,omitzero"`
	// Paused is set once the request has paused its delegation, which it does only once.
	Paused bool `json:"paused,omitzero"`
}

// Met reports whether so many approvals, by different people, are enough.
func (r Routing) Met(approvals int) bool { return approvals >= max(r.Quorum, 1) }

// AsksAs reports whether two routings have the same approvers and quorum.
func (r Routing) AsksAs(other Routing) bool {
	return r.Quorum == other.Quorum && SameSteps(r.Steps, other.Steps)
}

// SameSteps reports whether two lists of approvers are equal.
func SameSteps(a, b [][]string) bool { return slices.EqualFunc(a, b, slices.Equal) }

func (r Routing) reached() [][]string { return r.Steps[:min(r.Step+1, len(r.Steps))] }

// Rules is what one version of the workspace file says about who approves an action.
type Rules struct {
	Version int
	Steps   [][]string
	Quorum  int
	// Default says that Steps is the file's default, for want of a rule that names others.
	Default bool
	// Partial says that some rules could not run, as on parameters that are no longer valid.
	Partial bool
}

// Person is someone who has joined the workspace, and whose role lets them answer.
type Person struct {
	Email, Role string
	// Admin is set for owners too. Delegator marks the person whose delegation proposed the action.
	Admin, Delegator bool
}

// Panel is the people who could answer one action's request.
type Panel struct {
	People     []Person
	AdminsOnly bool
}

// Route gives a routing the approvers and the quorum that the rules call for. Its deadlines stay.
func (p Panel) Route(routing Routing, rules Rules) Routing {
	// Neither waiting until a rule about the time of day stops matching, nor a rule that could not run, may lower the
	// quorum or drop the rule's approvers.
	if routing.Steps != nil && (rules.Version == routing.Version || rules.Partial) {
		rules.Quorum = max(rules.Quorum, routing.Quorum)
		if rules.Default {
			rules.Steps = routing.Steps
		}
	}
	if !SameSteps(rules.Steps, routing.Steps) {
		routing.Steps = rules.Steps
		routing.Step, _ = p.NextStep(rules.Steps, 0)
	}
	routing.Quorum, routing.Version = rules.Quorum, rules.Version
	return routing
}

// routeChanged is [Panel.Route] for other content, which owes nothing to the rules that matched before.
func (p Panel) routeChanged(routing Routing, rules Rules) Routing {
	routing.Version = 0
	return p.Route(routing, rules)
}

func (p Panel) named(person Person, steps [][]string) bool {
	if p.AdminsOnly && !person.Admin {
		return false
	}
	return slices.ContainsFunc(slices.Concat(steps...), func(approver string) bool {
		return approver == "delegator" && person.Delegator || approver == "role:"+person.Role || strings.EqualFold(approver, person.Email)
	})
}

func (p Panel) addresses(keep func(Person) bool) (addresses []string) {
	for _, person := range p.People {
		if keep(person) {
			addresses = append(addresses, person.Email)
		}
	}
	return addresses
}

// Deciders lists who can answer now: those in the steps reached, and owners and admins always.
func (p Panel) Deciders(routing Routing) []string {
	return p.addresses(func(person Person) bool { return person.Admin || p.named(person, routing.reached()) })
}

// Asked lists who is told of the request: those in the steps reached, or all who can decide if they are too few.
func (p Panel) Asked(routing Routing) []string {
	if asked := p.addresses(func(person Person) bool { return p.named(person, routing.reached()) }); routing.Met(len(asked)) {
		return asked
	}
	return p.Deciders(routing)
}

// NextStep returns the first step from the given one on that has anyone in it.
func (p Panel) NextStep(steps [][]string, from int) (step int, found bool) {
	for step = from; step < len(steps); step++ {
		if slices.ContainsFunc(p.People, func(person Person) bool { return p.named(person, steps[step:step+1]) }) {
			return step, true
		}
	}
	return 0, false
}

// Counted returns the approvals that count: one for each person who can decide under the routing.
func (p Panel) Counted(routing Routing, answers []Answer) (approvals []Answer) {
	deciders := p.Deciders(routing)
	for _, answer := range answers {
		if answer.Answer == Approve && slices.Contains(deciders, answer.By) && !ApprovedBy(approvals, answer.By) {
			approvals = append(approvals, answer)
		}
	}
	return approvals
}
