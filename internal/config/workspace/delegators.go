package workspace

import (
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

const everyMember = "role:member"

// MayBeDelegatedBy reports whether someone with this address and role may delegate a job to the agent. An assistant acts on its
// agent's scopes and budget, so a member must be in both lists.
func (a *Agent) MayBeDelegatedBy(email, role string) bool {
	switch role {
	case "owner", "admin":
		return true
	case "member":
		return slices.ContainsFunc(a.MemberDelegators(), func(entry string) bool { return entry == everyMember || strings.EqualFold(entry, email) })
	default:
		return false
	}
}

// MemberDelegators lists, in order, who may delegate the agent besides owners and admins: addresses, or role:member alone.
func (a *Agent) MemberDelegators() []string {
	own := membersIn(a.Delegators)
	if a.Within == nil {
		return own
	}
	above := membersIn(a.Within.Delegators)
	if slices.Contains(own, everyMember) {
		return above
	}
	named := namedIn(above)
	return slices.DeleteFunc(own, func(email string) bool { return !named(email) })
}

// namedIn returns a test of whether sorted entries take in another. All entries are in lower case.
func namedIn(sorted []string) func(string) bool {
	return func(entry string) bool {
		_, found := slices.BinarySearch(sorted, entry)
		return found || len(sorted) == 1 && sorted[0] == everyMember
	}
}

func membersIn(entries []string) []string {
	if slices.Contains(entries, everyMember) {
		return []string{everyMember}
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(entries))), func(entry string) bool { return !strings.Contains(entry, "@") })
}

// DelegatorsNotIn lists those who may delegate the agent, and could not delegate another version of it.
func (a *Agent) DelegatorsNotIn(other *Agent) []string {
	return slices.DeleteFunc(a.MemberDelegators(), namedIn(other.MemberDelegators()))
}

func (l *loader) delegators(n *node) (entries []string) {
	for _, item := range l.List(n) {
		entries = append(entries, strictyaml.Read(&l.Reader, item, personOr("role that can delegate", everyMember, "role:admin", "role:owner")))
	}
	return entries
}
