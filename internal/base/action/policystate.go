package action

// PolicyState is all that the engine knows beyond the file and the proposal. It is stored with each verdict.
type PolicyState struct {
	FirstRun bool `json:"first_run,omitzero"`
	Paused   bool `json:"paused,omitzero"`
	// ToolChanged says that the MCP tool of a read no longer says that it is read-only, and that no operator has looked.
	ToolChanged bool `json:"tool_changed,omitzero"`
	// Rejected says that a person rejected this very action and parameters in this delegation within the hour.
	Rejected     bool       `json:"rejected,omitzero"`
	OpenRequests int        `json:"open_requests,omitzero"`
	Toggles      Toggles    `json:"toggles,omitzero"`
	Campaigns    []Campaign `json:"campaigns,omitempty"`
	// Contacted holds the outsiders, in normal form, to whom an approved message of this delegation was delivered.
	Contacted []string `json:"contacted,omitempty"`
	// Created holds the records that this agent made.
	Created []Record `json:"created,omitempty"`
	// Budgets needs no entry for a budget that has spent nothing.
	Budgets []BudgetState `json:"budgets,omitempty"`
	// External is nil unless the external engine was asked.
	External *ExternalVerdict `json:"external,omitzero"`
	// Answering says that a person is answering a request, which leaves out hours, the pause and the limits.
	Answering bool `json:"answering,omitzero"`
}

// BudgetState is how much of one budget is used.
type BudgetState struct {
	// Agent names the agent whose budget this is, or is "" for the delegation's cap.
	Agent string `json:"agent,omitempty"`
	Spent Amount `json:"spent,omitzero"`
	// CheckpointPassed says that a person has approved passing 80% of the cap.
	CheckpointPassed bool `json:"checkpoint_passed,omitzero"`
}

// ExternalVerdict is what the external engine said, or how it failed.
type ExternalVerdict struct {
	Decision Decision `json:"decision"`
	// Rule is "external.REASON", or the failure's.
	Rule   string `json:"rule"`
	Detail string `json:"detail,omitempty"`
	Failed bool   `json:"failed,omitzero"`
}

// ReachesCheckpoint reports whether the spend is at least 80% of the cap.
func ReachesCheckpoint(limit, spent Amount) bool { return spent >= limit-limit/5 }
