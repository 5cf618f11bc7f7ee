package workspace

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/expr"
)

// lint warns of a rule that is certain to do nothing, or that relies on the agent's context. The file must have no problem.
func (l *loader) lint(budget *worklimit.Budget, r *Rule, n *node) {
	if r.If != nil && r.If.NeverHolds(budget) {
		l.warn(n.Get("if"), "the rule "+r.Name+" can never match, because its condition is always false",
			"correct the condition, or remove the rule")
		return
	}
	if why, hint := l.file.whyNoEffect(budget, r); why != "" {
		l.warn(n.Get("name"), "the rule "+r.Name+" can never change a verdict, because "+why, hint+", or remove the rule")
		return
	}
	if !r.If.Uses(expr.Context) {
		return
	}
	if holds, _ := r.If.Holds(&expr.Variables{Budget: budget}); holds {
		l.warn(n.Get("if"), "this is true without any context, and a context can never lift an objection",
			"write the condition so that the context adds the hold or deny")
		return
	}
	l.warn(n.Get("if"), "the rule "+r.Name+" rests on context, which the agent writes, so the agent can avoid it",
		"to bind the agent, test params or lookup instead")
}

// whyNoEffect says why a rule does nothing whatever its condition, or returns "".
func (f *File) whyNoEffect(budget *worklimit.Budget, r *Rule) (why, hint string) {
	inScope, offFloor, lifts := false, false, false
	covered := f.covered(budget, r.Actions)
	for _, agent := range f.sortedAgents {
		if budget.Spend(1 + len(r.Agents)/4); !agent.NamedBy(r.Agents) {
			continue
		}
		for _, a := range covered {
			if budget.Spend(agent.scopeSteps()); !agent.InScope(a.Name) {
				continue
			}
			if inScope = true; r.Then != action.Permit {
				return "", ""
			}
			if budget.Spend(10 + 4*len(a.effects) + len(r.Agents)/2); a.alwaysOnFloor() {
				continue
			}
			if offFloor = true; !agent.holdsRiskOf(a, r) {
				continue
			}
			if lifts = true; !agent.alwaysBlocked(a) {
				return "", ""
			}
		}
	}
	switch {
	case !inScope:
		return "no agent that it covers has any of its actions in scope", "correct its actions or agents"
	case !offFloor:
		return "its actions are always on the floor, which no rule lifts", "name other actions"
	case !lifts:
		return "a permit only lifts a per-risk hold, and there is none here to lift", "set the agent's risk to hold"
	default:
		return "what it permits is still stopped by a denied risk, or held as an assistant's", "name other actions or agents"
	}
}

// scopeSteps is what [Agent.InScope] takes.
func (a *Agent) scopeSteps() int {
	if a.Within != nil {
		return a.Within.scopeSteps() + len(a.Scopes)/4
	}
	return 1 + len(a.Scopes)/4
}

func (a *Action) alwaysOnFloor() bool {
	namesRecords := slices.ContainsFunc(a.effects, func(e effect) bool { return e.changes != nil })
	return len(a.Floor) > 0 || slices.Contains(a.Risks, action.Admin) || slices.Contains(a.Risks, action.Destructive) && !namesRecords
}

// holdsRiskOf reports whether some use of the action meets a per-risk hold that the rule may lift.
func (a *Agent) holdsRiskOf(spec *Action, r *Rule) bool {
	for agent := a; agent != nil && agent.NamedBy(r.Agents); agent = agent.Within {
		for risk, decision := range agent.Risks {
			// A message that stays inside counts as a write.
			may := slices.Contains(spec.Risks, risk) || spec.mayRisk(risk) || risk == action.Write && spec.mayRisk(action.ExternalSend)
			if may && decision == action.Hold {
				return true
			}
		}
	}
	return false
}

// alwaysBlocked reports whether the policy layer objects to every use of the action in a way that no rule lifts.
func (a *Agent) alwaysBlocked(spec *Action) bool {
	if a.Within != nil && !spec.Draft && !slices.Equal(spec.Risks, []action.Risk{action.Read}) {
		return true
	}
	return slices.ContainsFunc(spec.Risks, func(risk action.Risk) bool {
		return risk != action.ExternalSend && a.Risks[risk] == action.Deny
	})
}
