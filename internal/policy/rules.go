package policy

import (
	"fmt"
	"strings"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/visible"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// maxErrorText bounds an error, which can quote a parameter, and is stored once for each rule that fails.
const maxErrorText = 400

// finding is what one rule or campaign made of the proposal.
type finding struct {
	rule     *workspace.Rule
	campaign bool
	// own says that the rule matches the agent, and within that it matches the agent whose assistant this is.
	own, within bool
	err         error
	// waits says that the rule reads the time, and has not run.
	waits bool
}

func (f finding) matters() bool { return f.own || f.within || f.err != nil || f.waits }

func (f finding) kind() string {
	if f.campaign {
		return "campaign"
	}
	return "rule"
}

func (f finding) name() string { return f.kind() + "." + f.rule.Name }

func (p *Prepared) runRules() []finding {
	var findings []finding
	for _, rule := range p.Action.Rules {
		if !p.Agent.NamedBy(rule.Agents) {
			continue
		}
		f := finding{rule: rule, waits: rule.If != nil && rule.If.ReadsNow()}
		if !f.waits {
			f = p.run(rule, &p.variables)
		}
		if f.matters() {
			findings = append(findings, f)
		}
	}
	return findings
}

// run tries a rule that covers the agent. For an assistant it also tries it as the agent that the assistant is within,
// so that a condition on that agent's name binds both.
func (p *Prepared) run(rule *workspace.Rule, v *workspace.Variables) finding {
	f := finding{rule: rule}
	if rule.If != nil && p.Action.Lookup != nil && !p.inScope && rule.If.ReadsLookup() {
		return f
	}
	f.own, f.err = p.holds(rule.If, v)
	if within := p.Agent.Within; within != nil && f.err == nil && within.NamedBy(rule.Agents) {
		f.within = f.own
		if rule.If != nil && rule.If.ReadsAgent() {
			as := *v
			as.Agent = within.Name
			f.within, f.err = p.holds(rule.If, &as)
		}
	}
	// Before the lookup, a rule counts only if it is settled whatever the lookup finds.
	if f.err != nil && rule.If.ReadsUnknown(v) {
		return finding{rule: rule}
	}
	return f
}

// holds keeps a context from lifting an objection: a condition that is true without the context stays true.
func (p *Prepared) holds(condition *workspace.Expression, without *workspace.Variables) (matches bool, err error) {
	if condition == nil {
		return true, nil
	}
	if p.context == nil || !condition.ReadsContext() {
		return condition.Holds(without)
	}
	with := *without
	if with.Context, err = p.context(); err != nil {
		return false, fmt.Errorf("the context cannot be read: %w", err)
	}
	if matches, err = condition.Holds(&with); matches || err != nil {
		return matches, err
	}
	// An error here only says that the rule needs a field of the context, which the agent did send.
	matches, _ = condition.Holds(without)
	return matches, nil
}

// find runs the campaigns and the rules that had to wait for the time. Campaigns come first.
func (e *evaluation) find() {
	var timed *workspace.Variables
	variables := func() *workspace.Variables {
		if timed == nil {
			timed = new(e.variables)
			timed.Now = e.now
		}
		return timed
	}
	for _, c := range e.state.Campaigns {
		if !e.binds(c) || len(c.Actions) > 0 && !workspace.Covers(c.Actions, e.Action.Name) {
			continue
		}
		rule := &workspace.Rule{Name: c.Name, Then: c.Then, Agents: c.Agents}
		f := finding{rule: rule}
		if c.Then != action.Hold && c.Then != action.Deny {
			rule.Then, f.err = action.Deny, fmt.Errorf("it says %s, and a campaign can only hold or deny", quote(string(c.Then)))
		} else if rule.If, f.err = e.file.Condition(c); f.err == nil {
			f = e.run(rule, variables())
		}
		if f.campaign = true; f.matters() {
			e.found = append(e.found, f)
		}
	}
	for _, f := range e.findings {
		if f.waits {
			f = e.run(f.rule, variables())
		}
		if f.matters() {
			e.found = append(e.found, f)
		}
	}
}

func (e *evaluation) binds(c action.Campaign) bool {
	return c.InForce(e.now) && e.Agent != nil && e.Agent.NamedBy(c.Agents)
}

// written adds the objections of the rules and campaigns that belong to the layer.
func (e *evaluation) written(layer action.Layer) {
	for _, f := range e.found {
		if (f.rule.Then == action.Deny) != (layer == action.LayerDenies) {
			continue
		}
		e.shadowMatched = e.shadowMatched || f.rule.Shadow
		switch {
		case f.err != nil:
			// The agent's shadow does not cover a failure. Only the rule's own does.
			e.object(action.Match{Layer: layer, Rule: EngineError, FailedRule: f.name(), Effect: action.Deny, Shadow: f.rule.Shadow,
				Detail: fmt.Sprintf("The %s %s could not be checked: %s.", f.kind(), f.rule.Name, visible.Clip(f.err.Error(), maxErrorText))})
		case f.rule.Then != action.Permit:
			e.object(action.Match{Layer: layer, Rule: f.name(), Effect: f.rule.Then,
				Shadow: f.rule.Shadow || e.shadowed && !f.campaign, Detail: f.detail()})
		}
	}
}

func (f finding) detail() string {
	effect := "asks a person about"
	if f.rule.Then == action.Deny {
		effect = "does not allow"
	}
	sentence := "The " + f.kind() + " " + f.rule.Name + " " + effect + " this action"
	if f.rule.If == nil {
		return sentence + "."
	}
	return sentence + " when " + clip(strings.Join(strings.Fields(f.rule.If.Source), " ")) + "."
}

// lifter returns the first permit rule that matches the given agent, which is the proposer or the one it is within.
func (e *evaluation) lifter(agent *workspace.Agent, shadowToo bool) string {
	for _, f := range e.found {
		matches := f.own
		if agent != e.Agent {
			matches = f.within
		}
		if matches && f.err == nil && f.rule.Then == action.Permit && (shadowToo || !f.rule.Shadow) {
			return f.name()
		}
	}
	return ""
}
