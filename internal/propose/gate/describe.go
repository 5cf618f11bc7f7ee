package gate

import (
	"fmt"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/evaluate/policy"
	"github.com/countersign-gate/countersign/internal/record/store"
)

func describe(a *store.Action, replayed bool) action.Status {
	a = a.Masked(nil)
	verdict := a.Content.FirstVerdict()
	status := action.Status{
		Decision: verdict.Decision, Reason: verdict.Reason, TraceID: a.ID,
		LatencyMS:       float64(a.Content.Latency) / float64(time.Millisecond),
		ActiveCampaigns: verdict.Campaigns, Shadow: verdict.Shadow, Enforced: verdict.Enforced, Governed: !a.Content.Ungoverned,
		Explanation: explain(a), Matched: verdict.Matched, State: a.State, Replayed: replayed, Attempts: a.Attempts,
		Result: a.Outcome.Result, Error: a.Outcome.Error,
		Via: a.Content.Via, Notes: a.Outcome.Notes, Remark: a.Outcome.Remark(), Joinable: mayJoin(a), ProposedAt: a.ProposedAt,
	}
	if a.State.Final() {
		status.FinishedAt = a.FinishedAt()
	}
	if a.Content.Original != nil {
		status.Edited, status.Parameters = true, a.Content.Parameters
	}
	return status
}

// explain tells a model what happened and what to do next.
func explain(a *store.Action) string {
	var text string
	switch a.State {
	case action.Denied:
		text = explainDenial(a)
	case action.Held:
		text = fmt.Sprintf("Not done yet: it is waiting for a person (%s), and will run by itself if they approve, "+
			"so do not send it again and check on it by its trace_id.", because(a.Content.Verdict))
		if why := a.Content.SessionLost; why != "" {
			text += fmt.Sprintf(" The session with the MCP server was lost (%s), so it would run in a new one: "+
				"set up again what it relies on, or withdraw it.", why.Words())
		}
	case action.Rejected:
		text = "A person rejected this and nothing was done; do not propose it again."
	case action.Expired:
		text = "Nobody answered in time and nothing was done; tell the person you work for before you propose it again."
	case action.Withdrawn:
		text = "This was withdrawn and nothing was done."
	case action.Queued, action.Executing:
		text = "This is allowed and is being carried out; do not send it again, and check on it by its trace_id."
	case action.Succeeded:
		text = "This was carried out and is finished; do not send it again."
		if a.Outcome.Remark() != "" {
			// The note may say that the service has yet to finish.
			text = "The service accepted this; do not send it again."
		}
	case action.Failed:
		text = explainFailure(a)
	default:
		text = "This may or may not have happened, and a person will find out; do not send it again."
	}
	if a.Uncertain && a.Request != nil && (a.State == action.Rejected || a.State == action.Expired || a.State == action.Withdrawn) {
		text = "This will not be tried again, but it may have happened earlier; do not send it again."
	}
	if a.Content.Original != nil {
		text += " A person edited it first: what they chose is in parameters and replaces what you proposed, so do not make up the difference."
	}
	if a.Erased {
		text += " Its content and result have been erased."
	}
	if a.Content.Ungoverned {
		text += " This server is ungoverned: no rule was checked."
	}
	for _, note := range a.Outcome.Notes {
		// Quoted, so that no note can pass for another person's.
		text += fmt.Sprintf(" Note from %s, who %s: %q.", note.By, note.Step.Past(), note.Text)
	}
	if remark := a.Outcome.Remark(); remark != "" {
		text += " Note: " + remark
	}
	return text
}

func explainFailure(a *store.Action) string {
	switch {
	case a.Content.Facts.OnlyReads():
		return "This was allowed but the read failed; read the error before you try anything else."
	case a.Uncertain:
		return "The tool reported an error, and may have done some or all of this first; read the error, and check what it changed before you send this or a correction."
	default:
		return "This was allowed but the service did not carry it out; read the error before you try anything else."
	}
}

func explainDenial(a *store.Action) string {
	if failure := a.Outcome.Error; failure != nil {
		return fmt.Sprintf("Stopped before it ran (%s: %s), and nothing was done.", failure.Code, strings.TrimSuffix(failure.Message, "."))
	}
	advice := "do not retry it or work around it, and tell the person you work for"
	switch reason := a.Content.Verdict.EnforcedReason; {
	case strings.HasPrefix(reason, "invalid."):
		advice = "correct the proposal and send it again"
	case reason == policy.DenyHours:
		advice = "propose it again within the agent's hours"
	case reason == policy.LimitOpenRequests:
		advice = "wait until some of the open requests are answered"
	}
	return fmt.Sprintf("Denied (%s), and nothing was done; %s.", because(a.Content.Verdict), advice)
}

func because(verdict action.Verdict) string {
	match, _ := verdict.Objection(verdict.EnforcedReason)
	if match.Detail == "" {
		return verdict.EnforcedReason
	}
	return verdict.EnforcedReason + ": " + strings.TrimSuffix(match.Detail, ".")
}
