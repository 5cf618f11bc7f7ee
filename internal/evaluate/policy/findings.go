package policy

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/action"
)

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
