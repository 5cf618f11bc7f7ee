package policy

import (
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/workspace"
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
	failed    *action.Match
	inScope   bool
	variables workspace.Variables
	// context is parsed only for a rule that reads it. It is nil if the agent sent none.
	context func() (*workspace.Document, error)
	// refused and leaked are the details of deny.destination and deny.boundary, where those apply.
	refused, leaked string
	// findings holds the rules that match, fail, or have to wait for the time.
	findings []finding
}

// Prepare checks a normalized proposal, works out its facts and runs the rules that do not read the time. The lookup
// is the result of the action's lookup: nil if none was made, and null if it is optional and was refused.
func Prepare(f *workspace.File, agent *workspace.Agent, p action.Proposal, lookup jsontext.Value) *Prepared {
	prepared := &Prepared{Agent: agent, Action: f.Actions[p.Action], Parameters: p.Parameters, file: f}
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
		if err := prepared.describe(p, lookup); err != nil {
			prepared.LookupParameters = nil
			prepared.fail(InvalidParameters, fmt.Sprintf("The parameters are not valid: %v.", err))
		}
	}
	if prepared.NeedsLookup() {
		prepared.variables.Unknown = prepared.Action.NeedLookup()
	}
	if prepared.Valid() {
		prepared.findings = prepared.runRules()
	}
	return prepared
}

// Valid reports whether the identity, the action and the parameters are fine. A lookup may still be missing.
func (p *Prepared) Valid() bool { return p.failed == nil || p.failed.Rule == InvalidLookup }

// NeedsLookup reports whether the action's lookup has to be made, with [Prepared.LookupParameters], and the proposal
// prepared again with its result. As it stands, the verdict is invalid.lookup, unless a deny needs no lookup.
func (p *Prepared) NeedsLookup() bool { return p.failed != nil && p.failed.Rule == InvalidLookup }

func (p *Prepared) fail(rule, detail string) {
	p.failed = &action.Match{Layer: action.LayerChecks, Rule: rule, Effect: action.Deny, Detail: detail}
}

func (p *Prepared) describe(proposal action.Proposal, lookup jsontext.Value) error {
	parameters, params, err := p.Action.Accept(proposal.Parameters)
	if err != nil {
		return err
	}
	if p.Action.Name == action.RequestScope {
		// The error's suggestion is left out, because it would list actions that the agent does not know of.
		if _, err := p.file.Match(params.Text("scope")); err != nil {
			return fmt.Errorf(`"scope": %s matches no action`, quote(params.Text("scope")))
		}
	}
	p.inScope = p.Agent.InScope(p.Action.Name)
	p.variables = workspace.Variables{Params: params, Action: p.Action.Name, Agent: p.Agent.Name}
	if len(proposal.Context) > 0 {
		p.context = sync.OnceValues(func() (*workspace.Document, error) { return workspace.NewDocument(proposal.Context) })
	}
	if p.Action.Lookup != nil && p.inScope {
		if p.LookupParameters, err = p.Action.Lookup.Parameters(params); err != nil {
			return err
		}
		p.takeLookup(lookup)
	}
	facts, outside, err := p.file.Facts(p.Action, &p.variables)
	if err != nil {
		return err
	}
	p.Parameters, p.Facts, p.variables.Facts = parameters, facts, facts
	if len(outside) > 0 {
		p.refused, p.leaked = p.refusedDestinations(outside), p.leakedText()
	}
	return nil
}

func (p *Prepared) takeLookup(result jsontext.Value) {
	lookup := p.Action.Lookup
	if len(result) > 0 && (lookup.Optional || result.Kind() != 'n') {
		if document, err := workspace.NewDocument(result); err == nil {
			p.variables.Lookup = document
			return
		}
	}
	p.fail(InvalidLookup, fmt.Sprintf("This action is checked against %s, which gave no usable answer: the record may not exist, or the service may be down.", lookup.Action))
}

func (p *Prepared) refusedDestinations(outside []action.Destination) string {
	for agent := p.Agent; agent != nil; agent = agent.Within {
		var refused []string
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
func (p *Prepared) leakedText() string {
	for _, kept := range p.file.Boundaries.KeepInside {
		if name, found := p.variables.Params.FindText(kept.Pattern.MatchString); found {
			field := "The field " + quote(name)
			if kept.Pattern.MatchString(name) {
				field = "A field's name"
			}
			return fmt.Sprintf("%s holds what looks like %s, which must stay inside the workspace.", field, kept.Name)
		}
	}
	return ""
}
