package inbox

import (
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/store"
)

// mayDecide says who can answer: owners and admins always, and for all but admin actions those in the steps reached.
func mayDecide(person identity.Account, a *store.Action, d store.Delegation) bool {
	if person.Role.AtLeast(identity.Admin) {
		return true
	}
	routing := a.Request.Routing
	reached := routing.Steps[:min(routing.Step+1, len(routing.Steps))]
	return !a.Content.Facts.Has(action.Admin) && slices.ContainsFunc(reached, func(step []string) bool { return inStep(person, step, d) })
}

func inStep(person identity.Account, step []string, d store.Delegation) bool {
	return person.Role.AtLeast(identity.Member) && slices.ContainsFunc(step, func(approver string) bool {
		return approver == "delegator" && person.ID == d.DelegatorID ||
			approver == "role:"+string(person.Role) ||
			strings.EqualFold(approver, person.Email)
	})
}

// deciders lists the addresses of everyone who can answer now.
func deciders(r *store.Reader, a *store.Action, d store.Delegation) ([]string, error) {
	people, err := r.People()
	var addresses []string
	for _, person := range people {
		if person.Password != "" && mayDecide(person.Account, a, d) {
			addresses = append(addresses, person.Email)
		}
	}
	return addresses, err
}
