// Package policy gives the verdict on a proposal. It is a pure function of the compiled workspace file, the proposal,
// the state that it is handed and the time: it does no I/O and reads no clock.
package policy

import "github.com/countersign-gate/countersign/internal/base/action"

// MaxOpenRequests is how many requests one delegation can have waiting.
const MaxOpenRequests = 500

// State is all that the engine knows beyond the file and the proposal. It is stored with each verdict.
type State struct {
	FirstRun bool `json:"first_run,omitzero"`
	Paused   bool `json:"paused,omitzero"`
	// ToolChanged says that the MCP tool of a read no longer says that it is read-only, and that no operator has looked.
	ToolChanged bool `json:"tool_changed,omitzero"`
	// Rejected says that a person rejected this very action and parameters in this delegation within the hour.
	Rejected     bool              `json:"rejected,omitzero"`
	OpenRequests int               `json:"open_requests,omitzero"`
	Toggles      action.Toggles    `json:"toggles,omitzero"`
	Campaigns    []action.Campaign `json:"campaigns,omitempty"`
	// Contacted holds the outsiders, in normal form, to whom an approved message of this delegation was delivered.
	Contacted []string `json:"contacted,omitempty"`
	// Created holds the records that this agent made.
	Created []action.Record `json:"created,omitempty"`
	// Budgets needs no entry for a budget that has spent nothing.
	Budgets []Spend `json:"budgets,omitempty"`
	// External is nil unless the external engine was asked.
	External *External `json:"external,omitzero"`
	// Answering says that a person is answering a request, which leaves out hours, the pause and the limits.
	Answering bool `json:"answering,omitzero"`
}

// Spend is where one budget stands.
type Spend struct {
	// Agent names the agent whose budget this is, or is "" for the delegation's cap.
	Agent string        `json:"agent,omitempty"`
	Spent action.Amount `json:"spent,omitzero"`
	// CheckpointPassed says that a person has approved passing 80% of the cap.
	CheckpointPassed bool `json:"checkpoint_passed,omitzero"`
}
