package workspace

import "slices"

// NeedLookup lists the variables of a rule that cannot be known until the action's lookup has been made.
func (a *Action) NeedLookup() []string {
	needs := func(e *Expression) bool { return e != nil && e.ReadsLookup() }
	variables := []string{varLookup}
	if needs(a.to) {
		variables = append(variables, varTo)
	}
	if needs(a.to) || slices.ContainsFunc(a.effects, func(e effect) bool { return needs(e.condition) }) {
		variables = append(variables, varRisks)
	}
	if c := a.cost; c != nil && (needs(c.amount) || needs(c.currency)) {
		variables = append(variables, varCost)
	}
	return variables
}

// RecipientsNeedLookup reports whether only the lookup can tell if a message leaves the workspace.
func (a *Action) RecipientsNeedLookup() bool { return slices.Contains(a.NeedLookup(), varTo) }

// FactsNeedLookup reports whether the lookup can change any of the action's facts.
func (a *Action) FactsNeedLookup() bool {
	return len(a.NeedLookup()) > 1 || a.summary != nil && a.summary.ReadsLookup() ||
		slices.ContainsFunc(a.effects, func(e effect) bool { return e.changes != nil && e.changes.id.ReadsLookup() })
}

// ReadsUnknown reports whether the expression reads a variable that is not known yet.
func (e *Expression) ReadsUnknown(v *Variables) bool { return slices.ContainsFunc(v.Unknown, e.uses) }
