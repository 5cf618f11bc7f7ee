package approval

import (
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// Person is someone who has joined the workspace, and whose role lets them answer.
type Person struct {
	Email, Role string
	// Admin is set for owners too. Delegator marks the person whose delegation proposed the action.
	Admin, Delegator bool
}

// Candidates are the people who could answer one action's request.
type Candidates struct {
	People     []Person
	AdminsOnly bool
}

func reached(n action.RuleApprovers) [][]string { return n.Steps[:min(n.Step+1, len(n.Steps))] }

// lists returns the routing's lists of approvers. The workspace's own has no rule.
func lists(r action.Routing) []action.RuleApprovers {
	if len(r.Named) > 0 {
		return r.Named
	}
	return []action.RuleApprovers{{Steps: r.Steps, Step: r.Step}}
}

// addressed reports whether some step names the person or their exact role.
func (c Candidates) addressed(person Person, steps [][]string) bool {
	if c.AdminsOnly && !person.Admin {
		return false
	}
	return slices.ContainsFunc(slices.Concat(steps...), func(approver string) bool {
		return approver == "delegator" && person.Delegator || approver == "role:"+person.Role || strings.EqualFold(approver, person.Email)
	})
}

// in is addressed for some steps of a list. Where a rule names admins, it includes owners.
func (c Candidates) in(person Person, list action.RuleApprovers, steps [][]string) bool {
	return c.addressed(person, steps) || list.Rule != "" && person.Admin && slices.Contains(slices.Concat(steps...), "role:admin")
}

func (c Candidates) nextStep(list action.RuleApprovers, from int) (step int, found bool) {
	for step = from; step < len(list.Steps); step++ {
		if slices.ContainsFunc(c.People, func(person Person) bool { return c.in(person, list, list.Steps[step:step+1]) }) {
			return step, true
		}
	}
	return 0, false
}

func (c Candidates) addresses(keep func(Person) bool) (addresses []string) {
	for _, person := range c.People {
		if keep(person) {
			addresses = append(addresses, person.Email)
		}
	}
	return addresses
}

// NamedBy lists those in the steps that a rule has reached.
func (c Candidates) NamedBy(named action.RuleApprovers) []string {
	return c.addresses(func(person Person) bool { return c.in(person, named, reached(named)) })
}

func (c Candidates) approves(person Person, routing action.Routing) bool {
	return slices.ContainsFunc(lists(routing), func(list action.RuleApprovers) bool {
		return list.Rule == "" && person.Admin || c.in(person, list, reached(list))
	})
}

// Approvers lists who can approve now: those in the steps reached and, unless a rule names approvers, owners and admins.
func (c Candidates) Approvers(routing action.Routing) []string {
	return c.addresses(func(person Person) bool { return c.approves(person, routing) })
}

// Deciders lists who can answer now: the approvers, and owners and admins, who can always reject.
func (c Candidates) Deciders(routing action.Routing) []string {
	return c.addresses(func(person Person) bool { return person.Admin || c.approves(person, routing) })
}

// Notified lists who is told of the request: those in the steps reached; if they are too few, all who can approve; and if
// nobody could approve it, all who can answer.
func (c Candidates) Notified(routing action.Routing) []string {
	asked := c.addresses(func(person Person) bool {
		return slices.ContainsFunc(lists(routing), func(list action.RuleApprovers) bool { return c.addressed(person, reached(list)) })
	})
	switch {
	case routing.Unapprovable:
		return c.Deciders(routing)
	case c.Met(routing, asked):
		return asked
	default:
		return c.Approvers(routing)
	}
}

// WithRecipients returns the routing with the people that it comes to. An admin counts as asked only if notified, so
// that one who is demoted to member does not go on seeing every request.
func (c Candidates) WithRecipients(routing action.Routing) action.Routing {
	notified := c.Notified(routing)
	routing.Recipients = &action.Recipients{Notified: notified, Asked: c.addresses(func(person Person) bool {
		if person.Admin {
			return slices.Contains(notified, person.Email)
		}
		return c.approves(person, routing)
	})}
	return routing
}

// Counted returns the approvals that count: one for each person who can approve under the routing.
func (c Candidates) Counted(routing action.Routing, answers []action.Answer) (approvals []action.Answer) {
	approvers := c.Approvers(routing)
	for _, answer := range answers {
		if answer.Answer == action.Approve && slices.Contains(approvers, answer.By) && !action.ApprovedBy(approvals, answer.By) {
			approvals = append(approvals, answer)
		}
	}
	return approvals
}

func count(people, approvedBy []string) int {
	return len(slices.DeleteFunc(people, func(email string) bool { return !slices.Contains(approvedBy, email) }))
}

// ApprovalsFor returns how many of these people's approvals count for a rule.
func (c Candidates) ApprovalsFor(named action.RuleApprovers, approvedBy []string) int {
	return count(c.NamedBy(named), approvedBy)
}

func (c Candidates) satisfied(named action.RuleApprovers, approvedBy []string) bool {
	return c.ApprovalsFor(named, approvedBy) >= max(named.Quorum, 1)
}

// Met reports whether these people's approvals are enough. One counts for every rule that names that person.
func (c Candidates) Met(routing action.Routing, approvedBy []string) bool {
	return count(c.Approvers(routing), approvedBy) >= max(routing.Quorum, 1) &&
		!slices.ContainsFunc(routing.Named, func(named action.RuleApprovers) bool { return !c.satisfied(named, approvedBy) })
}

// Needed returns how many approvals the request takes in all, if each further one is from whoever helps most rules.
func (c Candidates) Needed(routing action.Routing, approvedBy []string) int {
	needed, taken := count(c.Approvers(routing), approvedBy), slices.Clone(approvedBy)
	for {
		helps, short, best := map[string]int{}, 0, ""
		for _, named := range routing.Named {
			lacks := max(named.Quorum, 1) - c.ApprovalsFor(named, taken)
			if short = max(short, lacks); lacks <= 0 {
				continue
			}
			for _, email := range c.NamedBy(named) {
				if !slices.Contains(taken, email) {
					if helps[email]++; helps[email] > helps[best] {
						best = email
					}
				}
			}
		}
		if best == "" {
			return max(routing.Quorum, 1, needed+short)
		}
		needed, taken = needed+1, append(taken, best)
	}
}
