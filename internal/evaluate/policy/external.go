package policy

import "github.com/countersign-gate/countersign/internal/base/action"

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
