package policy

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// Prepared is a proposal with all the work done that needs no state. [Evaluate] does not change it.
type Prepared struct {
	Agent *workspace.Agent
	// Action is nil if the file has no such action.
	Action *workspace.Action
	// Parameters are frozen, with their defaults. They are the proposal's own if it is not valid.
	Parameters jsontext.Value
	Facts      action.Facts
	// LookupParameters are the frozen parameters of the action's lookup. They are nil unless the proposal is valid,
	// the action has a lookup, and it is in the agent's scopes.
	LookupParameters jsontext.Value

	file *workspace.File
	// failed is the first of the invalid.* checks that fails.
	failed      *action.Match
	inScope     bool
	variables   workspace.Variables
	contextText jsontext.Value
	// bytes counts the parameters, the context and the lookup's result.
	bytes      int
	unfinished bool
	foreseen   *foresight
	// refused and leaked are the details of deny.destination and deny.boundary, where those apply.
	refused, leaked string
	// findings holds the rules that match, fail, or have to wait for the time.
	findings []finding
}

// Prepare checks a normalized proposal, works out its facts and runs the rules that do not read the time. The lookup
// is the result of the action's lookup: nil if none was made, and null if it is optional and was refused. An action
// outside the agent's scopes gets only a quick effort.
func Prepare(f *workspace.File, agent *workspace.Agent, p action.Proposal, lookup jsontext.Value) *Prepared {
	if agent != nil && agent.InScope(p.Action) {
		return PrepareWith(Full, f, agent, p, lookup)
	}
	return PrepareWith(Quick, f, agent, p, lookup)
}

const unfinishedDetail = "The proposal has not been checked in full."

// PrepareWith is [Prepare] with a given effort.
func PrepareWith(effort Effort, f *workspace.File, agent *workspace.Agent, p action.Proposal, lookup jsontext.Value) *Prepared {
	prepared := &Prepared{Agent: agent, Action: f.Actions[p.Action], Parameters: p.Parameters, file: f,
		contextText: p.Context, bytes: len(p.Parameters) + len(p.Context) + len(lookup)}
	r := ruleRun{Prepared: prepared, effort: effort, budget: effort.budget(prepared.bytes)}
	switch {
	case agent == nil:
		prepared.fail(InvalidIdentity, "The key's agent is no longer in the workspace file.")
	case p.AgentID != "" && p.AgentID != agent.Name:
		prepared.fail(InvalidIdentity, fmt.Sprintf("The agent_id is %s, but the key belongs to %s.", quote(p.AgentID), agent.Name))
	case p.TenantID != "" && p.TenantID != f.ID:
		prepared.fail(InvalidIdentity, fmt.Sprintf("The tenant_id is %s, but the key belongs to %s.", quote(p.TenantID), f.ID))
	case prepared.Action == nil:
		prepared.fail(InvalidAction, fmt.Sprintf("This workspace has no action named %s.", quote(p.Action)))
	default:
		prepared.inScope = agent.InScope(p.Action)
		if err := worklimit.Do(func() error { return prepared.describe(r.budget, p, lookup) }); worklimit.IsLimit(err) {
			prepared.discard(p, InvalidParameters, fmt.Sprintf("The parameters are too much to check: %v. Send less, or nest it less deeply.", err))
		} else if err != nil {
			prepared.discard(p, InvalidParameters, fmt.Sprintf("The parameters are not valid: %v.", err))
		}
	}
	if prepared.NeedsLookup() {
		prepared.variables.Unknown = prepared.Action.NeedLookup()
	}
	if prepared.Valid() {
		r.variables = prepared.variables
		prepared.findings = r.runEarly()
	}
	if prepared.unfinished = !r.finished(); prepared.unfinished && prepared.inScope {
		prepared.discard(p, action.EngineError, unfinishedDetail)
	} else if prepared.unfinished {
		prepared.discard(p, DenyScope, prepared.scopeDetail())
	}
	return prepared
}

// discard fails a check, and lets go of all that has been worked out.
func (p *Prepared) discard(proposal action.Proposal, rule, detail string) {
	*p = Prepared{Agent: p.Agent, Action: p.Action, Parameters: proposal.Parameters, file: p.file, inScope: p.inScope, unfinished: p.unfinished}
	p.fail(rule, detail)
}

func (p *Prepared) scopeDetail() string {
	return "The agent " + p.Agent.Name + " has not been given " + p.Action.Name + "."
}

// Valid reports whether the identity, the action and the parameters are fine. A lookup may still be missing.
func (p *Prepared) Valid() bool { return p.failed == nil || p.failed.Rule == InvalidLookup }

// NeedsLookup reports whether the action's lookup has to be made, with [Prepared.LookupParameters], and the proposal
// prepared again with its result. As it stands, the verdict is invalid.lookup, unless a deny needs no lookup.
func (p *Prepared) NeedsLookup() bool { return p.failed != nil && p.failed.Rule == InvalidLookup }

func (p *Prepared) fail(rule, detail string) {
	p.failed = &action.Match{Layer: action.LayerChecks, Rule: rule, Effect: action.Deny, Detail: detail}
}

func (p *Prepared) describe(budget *worklimit.Budget, proposal action.Proposal, lookup jsontext.Value) error {
	parameters, params, err := p.Action.AcceptWithin(budget, proposal.Parameters)
	if err != nil {
		return err
	}
	if p.Action.Name == action.RequestScope {
		// The error's suggestion is left out, because it would list actions that the agent does not know of.
		if _, err := p.file.Match(params.Text("scope")); err != nil {
			return fmt.Errorf(`"scope": %s matches no action`, quote(params.Text("scope")))
		}
	}
	p.variables = workspace.Variables{Params: params, Action: p.Action.Name, Agent: p.Agent.Name, Budget: budget}
	if p.Action.Lookup != nil && p.inScope {
		if p.LookupParameters, err = p.Action.Lookup.Parameters(&p.variables); err != nil {
			return err
		}
		if err := p.takeLookup(budget, lookup); err != nil {
			return err
		}
	}
	facts, outside, err := p.file.Facts(p.Action, &p.variables)
	if err != nil {
		return err
	}
	p.Parameters, p.Facts, p.variables.Facts = parameters, facts, facts
	if len(outside) > 0 {
		p.refused, p.leaked = p.refusedDestinations(budget, outside), p.leakedText(budget)
	}
	return nil
}

func (p *Prepared) takeLookup(budget *worklimit.Budget, result jsontext.Value) error {
	lookup := p.Action.Lookup
	if len(result) > 0 && (lookup.Optional || result.Kind() != 'n') {
		document, err := workspace.NewDocument(budget, result)
		if errors.Is(err, jsontree.ErrTooLarge) {
			p.fail(InvalidLookup, fmt.Sprintf("This action is checked against %s, whose answer cannot be used: %v.", lookup.Action, err))
			return nil
		} else if p.variables.Lookup = document; err == nil || worklimit.IsLimit(err) {
			return err
		}
	}
	p.fail(InvalidLookup, fmt.Sprintf("This action is checked against %s, which gave no usable answer: the record may not exist, or the service may be down.", lookup.Action))
	return nil
}

func (p *Prepared) refusedDestinations(budget *worklimit.Budget, outside []action.Destination) string {
	for agent := p.Agent; agent != nil; agent = agent.Within {
		var refused []string
		budget.SpendEach(len(outside), len(agent.Destinations)/4)
		for _, d := range outside {
			if !agent.Destinations.Match(d) {
				refused = append(refused, d.Normal)
			}
		}
		if refused != nil {
			return fmt.Sprintf("The agent %s is not allowed to reach %s.", agent.Name, list(refused))
		}
	}
	return ""
}

// leakedText names the field and the pattern, but never the text that must stay inside.
func (p *Prepared) leakedText(budget *worklimit.Budget) string {
	for _, kept := range p.file.Boundaries.KeepInside {
		if name, found := p.variables.Params.FindText(budget, kept.Pattern); found {
			field := "The field " + quote(name)
			if kept.Pattern.MatchString(name) {
				field = "A field's name"
			}
			return fmt.Sprintf("%s holds what looks like %s, which must stay inside the workspace.", field, kept.Name)
		}
	}
	return ""
}
