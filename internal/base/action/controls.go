package action

import "time"

// Toggles are the checks that a delegator adds to one delegation. They can only tighten the agent's policy.
type Toggles struct {
	AskBeforeExternal bool    `json:"ask_before_external,omitzero"`
	AskOver           *Amount `json:"ask_over,omitzero"`
	StopWhileWaiting  bool    `json:"stop_while_waiting,omitzero"`
	Cap               *Amount `json:"cap,omitzero"`
}

// KillSwitch is the name of the campaign that denies everything.
const KillSwitch = "kill_switch"

// Campaign is a rule that a person starts and stops at run time. Without actions or agents it covers all.
type Campaign struct {
	Name    string    `json:"name"`
	Then    Decision  `json:"then,omitempty"`
	If      string    `json:"if,omitempty"`
	Actions []string  `json:"actions,omitzero"`
	Agents  []string  `json:"agents,omitzero"`
	Until   time.Time `json:"until,omitzero"`
}

// InForce reports whether the campaign has not yet expired.
func (c Campaign) InForce(now time.Time) bool { return c.Until.IsZero() || now.Before(c.Until) }
