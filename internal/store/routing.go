package store

import (
	"slices"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/identity"
)

// Routing says who is asked, and when that next changes.
type Routing struct {
	// Steps is the list of approvers, and Step the last one reached.
	Steps  [][]string `json:"steps"`
	Step   int        `json:"step"`
	Quorum int        `json:"quorum"`
	// Each of these times is zero once it has fired for the last time.
	InsightAt  time.Time `json:"insight_at,omitzero"`
	EscalateAt time.Time `json:"escalate_at,omitzero"`
	// Paused is set once the request has paused its delegation, which it does only once.
	Paused bool `json:"paused,omitzero"`
}

// Panel is the people who could answer one action's request.
type Panel struct {
	people     []identity.Account
	delegator  string
	adminsOnly bool
}

// Panel returns the people who could answer a, whatever its routing.
func (r *Reader) Panel(a *Action) (Panel, error) {
	d, err := r.Delegation(a.Delegation)
	if err != nil {
		return Panel{}, err
	}
	people, err := r.People()
	panel := Panel{delegator: d.DelegatorID, adminsOnly: a.Content.Facts.Has(action.Admin)}
	for _, person := range people {
		if person.Password != "" && person.Role.AtLeast(identity.Member) {
			panel.people = append(panel.people, person.Account)
		}
	}
	return panel, err
}

func (p Panel) named(person identity.Account, steps [][]string) bool {
	if p.adminsOnly && !person.Role.AtLeast(identity.Admin) {
		return false
	}
	return slices.ContainsFunc(slices.Concat(steps...), func(approver string) bool {
		return approver == "delegator" && person.ID == p.delegator || approver == "role:"+string(person.Role) || strings.EqualFold(approver, person.Email)
	})
}

func (p Panel) addresses(keep func(identity.Account) bool) (addresses []string) {
	for _, person := range p.people {
		if keep(person) {
			addresses = append(addresses, person.Email)
		}
	}
	return addresses
}

func (r Routing) reached() [][]string { return r.Steps[:min(r.Step+1, len(r.Steps))] }

// Deciders lists who can answer now: those in the steps reached, and owners and admins always.
func (p Panel) Deciders(routing Routing) []string {
	return p.addresses(func(person identity.Account) bool {
		return person.Role.AtLeast(identity.Admin) || p.named(person, routing.reached())
	})
}

// Asked lists who is told of the request: those in the steps reached, or all who can decide if they are too few.
func (p Panel) Asked(routing Routing) []string {
	asked := p.addresses(func(person identity.Account) bool { return p.named(person, routing.reached()) })
	if len(asked) < max(routing.Quorum, 1) {
		return p.Deciders(routing)
	}
	return asked
}

// NextStep returns the first step from the given one on that has anyone in it.
func (p Panel) NextStep(steps [][]string, from int) (step int, found bool) {
	for step = from; step < len(steps); step++ {
		if slices.ContainsFunc(p.people, func(person identity.Account) bool { return p.named(person, steps[step:step+1]) }) {
			return step, true
		}
	}
	return 0, false
}
