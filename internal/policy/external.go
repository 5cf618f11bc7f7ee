package policy

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/action"
)

// The rules of the external engine's failures, beside [EngineError], that of the local gate, and that of the gateway's own
// permit for a lookup.
const (
	EngineTimeout     = "engine.timeout"
	EngineUnreachable = "engine.unreachable"
	LocalGate         = "gate.local"
	LookupPermit      = "gate.lookup"
)

// External is what the external engine said, or how it failed.
type External struct {
	Decision action.Decision `json:"decision"`
	// Rule is "external.REASON", or the failure's.
	Rule   string `json:"rule"`
	Detail string `json:"detail,omitempty"`
	Failed bool   `json:"failed,omitzero"`
}

// external adds the engine's objection. Its permit lifts nothing.
func (e *evaluation) external() {
	said := e.state.External
	if said == nil || e.file.Engine == nil || said.Decision == action.Permit {
		return
	}
	m := action.Match{Layer: action.LayerEngine, Rule: said.Rule, Effect: action.Deny, Detail: said.Detail}
	if said.Decision == action.Hold {
		m.Effect = action.Hold
	}
	if !said.Failed {
		m.Shadow = e.shadowed
		e.object(m)
		return
	}
	// Doubt is a deny under either precedence.
	e.object(m)
	if e.enforced.first.Effect != action.Deny {
		e.enforced.first = m
	}
	if e.all.first.Effect != action.Deny {
		e.all.first = m
	}
}

// Ungoverned is the local gate's verdict: a permit for every valid proposal.
func Ungoverned(p *Prepared) action.Verdict {
	v := action.Verdict{Decision: action.Permit, Reason: LocalGate}
	if p.failed != nil {
		v.Decision, v.Reason, v.Matched = action.Deny, p.failed.Rule, []action.Match{*p.failed}
	}
	v.Enforced, v.EnforcedReason = v.Decision, v.Reason
	return v
}

// Finding is what one layer said of a proposal.
type Finding struct {
	Layer action.Layer `json:"layer"`
	// Outcome is the layer's strictest enforced objection, or else "passed" or "not_reached".
	Outcome string         `json:"outcome" enum:"passed,hold,deny,not_reached"`
	Matched []action.Match `json:"matched" nullable:"false"`
}

// ByLayer sorts a verdict's objections into the layers, in order. asked says whether an external engine was.
func ByLayer(v action.Verdict, asked bool) []Finding {
	layers := []action.Layer{action.LayerChecks, action.LayerFloor, action.LayerDenies, action.LayerToggles, action.LayerPolicy, action.LayerBudget}
	if asked {
		layers = append(layers, action.LayerEngine)
	}
	stopped := v.Reason == LocalGate || v.Reason == LookupPermit || slices.ContainsFunc(v.Matched, func(m action.Match) bool {
		return m.Layer == action.LayerChecks && m.Rule != LimitOpenRequests
	})
	findings := make([]Finding, len(layers))
	for i, layer := range layers {
		f := Finding{Layer: layer, Outcome: "passed"}
		if stopped && i > 0 {
			f.Outcome = "not_reached"
		}
		for _, m := range v.Matched {
			if m.Layer != layer {
				continue
			}
			if f.Matched = append(f.Matched, m); !m.Shadow && f.Outcome != string(action.Deny) {
				f.Outcome = string(m.Effect)
			}
		}
		findings[i] = f
	}
	return findings
}
