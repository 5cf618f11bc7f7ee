package policy

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func changedToolMatch() action.Match {
	return action.Match{Layer: action.LayerFloor, Rule: FloorToolChanged, Effect: action.Hold,
		Detail: "The workspace file has this as a read, but its tool no longer says that it is read-only, so it may change something."}
}

// WithChangedTool returns the facts of a read whose tool no longer says that it is one. They are no longer those of a read.
func WithChangedTool(facts action.Facts) action.Facts {
	if facts.OnlyReads() {
		facts.Floor = []action.Floor{action.FloorToolChanged}
	}
	return facts
}

// HoldChangedTool returns the verdict that a released read would have got, had it been known that its tool has changed.
func HoldChangedTool(v action.Verdict) action.Verdict {
	v.Matched = slices.Concat([]action.Match{changedToolMatch()}, v.Matched)
	if v.Enforced, v.EnforcedReason = action.Hold, FloorToolChanged; v.Decision != action.Deny {
		v.Decision, v.Reason = v.Enforced, v.EnforcedReason
	}
	return v
}
