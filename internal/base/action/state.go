package action

// State is an action's place in its life cycle.
type State string

// The states of an action's life.
const (
	Denied    State = "denied"
	Held      State = "held"
	Rejected  State = "rejected"
	Expired   State = "expired"
	Withdrawn State = "withdrawn"
	Queued    State = "queued"
	Executing State = "executing"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Unknown   State = "unknown"
)

// Final reports whether the action stays as it is unless a person steps in.
func (s State) Final() bool { return s != Held && s != Queued && s != Executing }
