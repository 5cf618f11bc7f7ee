package decide

import (
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/approval"
	"github.com/countersign-gate/countersign/internal/evaluate/policy"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Route makes the request for an action that has just been held. It starts at the first step that has anyone in it.
func Route(r *store.Reader, a *store.Action) (*store.Request, error) {
	current, err := r.Policy()
	if err != nil {
		return nil, err
	}
	panel, err := r.Panel(a)
	return NewRequest(current, panel.Route(approval.Routing{}, store.ApprovalRules(current, a.Content.Verdict)), r.Now), err
}

// NewRequest makes a request with a routing's approvers, whose deadlines run from now.
func NewRequest(current store.Policy, routing approval.Routing, now time.Time) *store.Request {
	approvals := current.Approvals
	routing.InsightAt, routing.EscalateAt, routing.Paused = now.Add(approvals.InsightAfter), now.Add(approvals.EscalateAfter), false
	return &store.Request{OpenedAt: now, ExpiresAt: now.Add(approvals.ExpireAfter), Routing: routing}
}

// Routing returns a request's routing under today's rules, whether or not that has been stored. It makes no lookup.
func Routing(r *store.Reader, a *store.Action) (approval.Routing, approval.Panel, error) {
	routing := a.Request.Routing
	current, err := r.Policy()
	if err != nil {
		return routing, approval.Panel{}, err
	}
	panel, err := r.Panel(a)
	if err == nil && (routing.Version != current.Version || ApproversVaryWithTime(current.Actions[a.Name])) {
		type rulesFor struct {
			id, digest string
			version    int
		}
		stored, now := *a, r.Now
		// Rules can be costly on a small action too.
		rules, err := store.Prepare(r, store.Large, rulesFor{a.ID, a.Digest, current.Version}, func(*store.Reader) (approval.Rules, error) {
			return StoredRules(current, &stored, now), nil
		})
		return panel.Route(routing, rules), panel, err
	}
	return panel.Recheck(routing), panel, err
}

// Deciders lists who can answer a request under today's rules.
func Deciders(r *store.Reader, a *store.Action) ([]string, error) {
	routing, panel, err := Routing(r, a)
	return panel.Deciders(routing), err
}

// ApproversVaryWithTime reports whether the time alone can change who must approve an action.
func ApproversVaryWithTime(spec *workspace.Action) bool {
	return spec != nil && slices.ContainsFunc(spec.Rules(), func(rule *workspace.Rule) bool {
		return (rule.Approvers != nil || rule.Quorum > 0) && rule.If != nil && rule.If.ReadsNow()
	})
}

// StoredRules returns what a file says about who approves an action, going by the lookup that is stored with it.
func StoredRules(current store.Policy, a *store.Action, now time.Time) approval.Rules {
	agent, proposal := current.Agents[a.Agent], action.Proposal{Action: a.Name, Parameters: a.Content.Parameters, Context: a.Content.Context}
	prepared := policy.Prepare(current.File, agent, proposal, nil)
	if prepared.NeedsLookup() && a.Content.LookedUp == LookupCall(prepared) {
		prepared = policy.Prepare(current.File, agent, proposal, a.Content.Lookup)
	}
	return runRules(current, prepared, a, now)
}

// Rules returns what the case's file says about who approves it. The case must come from [Decider.Reopen].
func (c *Case) Rules(now time.Time) approval.Rules {
	return runRules(c.Policy, c.prepared, c.earlier, now)
}

// runRules evaluates without the state, in which the kill switch would keep the rules from running. Where they still
// cannot all run, those that matched before are taken to match.
func runRules(current store.Policy, prepared *policy.Prepared, earlier *store.Action, now time.Time) approval.Rules {
	verdict := policy.Evaluate(prepared, action.PolicyState{Answering: true}, now)
	partial := prepared.NeedsLookup() || slices.ContainsFunc(verdict.Matched, func(m action.Match) bool {
		// A rule of either layer may have used up the budget of those after it.
		failed := m.Rule == action.EngineError && !m.Shadow
		// Outside the agent's scopes no lookup is made, and the rules that read it are skipped.
		return m.Layer == action.LayerChecks || failed || m.Rule == policy.DenyScope && prepared.Action.Lookup != nil
	})
	if partial {
		verdict.Matched = slices.Concat(verdict.Matched, earlier.Content.Verdict.Matched)
	}
	rules := store.ApprovalRules(current, verdict)
	rules.Partial = partial
	return rules
}
