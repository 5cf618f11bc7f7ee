package approval

import (
	"slices"
	"strings"
)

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

func (n Named) reached() [][]string { return n.Steps[:min(n.Step+1, len(n.Steps))] }

// lists returns the routing's lists of approvers. The workspace's own has no rule.
func (r Routing) lists() []Named {
	if len(r.Named) > 0 {
		return r.Named
	}
	return []Named{{Steps: r.Steps, Step: r.Step}}
}

// addressed reports whether some step has the person, to the letter.
func (p Panel) addressed(person Person, steps [][]string) bool {
	if p.AdminsOnly && !person.Admin {
		return false
	}
	return slices.ContainsFunc(slices.Concat(steps...), func(approver string) bool {
		return approver == "delegator" && person.Delegator || approver == "role:"+person.Role || strings.EqualFold(approver, person.Email)
	})
}

// in is addressed for some steps of a list. Where a rule names admins, it takes in owners.
func (p Panel) in(person Person, list Named, steps [][]string) bool {
	return p.addressed(person, steps) || list.Rule != "" && person.Admin && slices.Contains(slices.Concat(steps...), "role:admin")
}

func (p Panel) nextStep(list Named, from int) (step int, found bool) {
	for step = from; step < len(list.Steps); step++ {
		if slices.ContainsFunc(p.People, func(person Person) bool { return p.in(person, list, list.Steps[step:step+1]) }) {
			return step, true
		}
	}
	return 0, false
}

func (p Panel) addresses(keep func(Person) bool) (addresses []string) {
	for _, person := range p.People {
		if keep(person) {
			addresses = append(addresses, person.Email)
		}
	}
	return addresses
}

// NamedBy lists those in the steps that a rule has reached.
func (p Panel) NamedBy(named Named) []string {
	return p.addresses(func(person Person) bool { return p.in(person, named, named.reached()) })
}

func (p Panel) approves(person Person, routing Routing) bool {
	return slices.ContainsFunc(routing.lists(), func(list Named) bool {
		return list.Rule == "" && person.Admin || p.in(person, list, list.reached())
	})
}

// Approvers lists who can approve now: those in the steps reached and, unless a rule names approvers, owners and admins.
func (p Panel) Approvers(routing Routing) []string {
	return p.addresses(func(person Person) bool { return p.approves(person, routing) })
}

// Deciders lists who can answer now: the approvers, and owners and admins, who can always reject.
func (p Panel) Deciders(routing Routing) []string {
	return p.addresses(func(person Person) bool { return person.Admin || p.approves(person, routing) })
}

// Asked lists who is told of the request: those in the steps reached; if they are too few, all who can approve; and if
// nobody could approve it, all who can answer.
func (p Panel) Asked(routing Routing) []string {
	asked := p.addresses(func(person Person) bool {
		return slices.ContainsFunc(routing.lists(), func(list Named) bool { return p.addressed(person, list.reached()) })
	})
	switch {
	case routing.Unapprovable:
		return p.Deciders(routing)
	case p.Met(routing, asked):
		return asked
	default:
		return p.Approvers(routing)
	}
}

// Counted returns the approvals that count: one for each person who can approve under the routing.
func (p Panel) Counted(routing Routing, answers []Answer) (approvals []Answer) {
	approvers := p.Approvers(routing)
	for _, answer := range answers {
		if answer.Answer == Approve && slices.Contains(approvers, answer.By) && !ApprovedBy(approvals, answer.By) {
			approvals = append(approvals, answer)
		}
	}
	return approvals
}

func count(people, approvedBy []string) int {
	return len(slices.DeleteFunc(people, func(email string) bool { return !slices.Contains(approvedBy, email) }))
}

// ApprovalsFor returns how many of these people's approvals count for a rule.
func (p Panel) ApprovalsFor(named Named, approvedBy []string) int {
	return count(p.NamedBy(named), approvedBy)
}

func (p Panel) satisfied(named Named, approvedBy []string) bool {
	return p.ApprovalsFor(named, approvedBy) >= max(named.Quorum, 1)
}

// Met reports whether these people's approvals are enough. One counts for every rule that names its giver.
func (p Panel) Met(routing Routing, approvedBy []string) bool {
	return count(p.Approvers(routing), approvedBy) >= max(routing.Quorum, 1) &&
		!slices.ContainsFunc(routing.Named, func(named Named) bool { return !p.satisfied(named, approvedBy) })
}

// Needed returns how many approvals the request takes in all, if each further one is from whoever helps most rules.
func (p Panel) Needed(routing Routing, approvedBy []string) int {
	needed, taken := count(p.Approvers(routing), approvedBy), slices.Clone(approvedBy)
	for {
		helps, short, best := map[string]int{}, 0, ""
		for _, named := range routing.Named {
			lacks := max(named.Quorum, 1) - p.ApprovalsFor(named, taken)
			if short = max(short, lacks); lacks <= 0 {
				continue
			}
			for _, email := range p.NamedBy(named) {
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
