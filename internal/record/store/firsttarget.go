package store

import (
	"bytes"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// The first release stored a connector's whole URL or command as each action's target, and errors that quote them.

// HoldsAddress reports whether a payload has a connector's arguments or URL path, and so must not leave the server.
func (r *Reader) HoldsAddress(e Evidence) (bool, error) {
	if e.Row.Decision != "" && e.Payload != "" {
		content, err := decodePayload[struct {
			Target string `json:"target"`
		}](e.Payload)
		return workspace.PublicTarget(content.Target) != content.Target, err
	}
	if !strings.Contains(e.Payload, `"error":{`) {
		return false, nil
	}
	outcome, err := decodePayload[Outcome](e.Payload)
	if err != nil || outcome.Error == nil {
		return false, err
	}
	current, err := r.Policy()
	if err != nil {
		return false, err
	}
	story, err := r.contentsOf(e.Row.TraceID)
	for _, earlier := range story {
		if err != nil || earlier.Payload == "" {
			continue
		}
		then := Action{Outcome: outcome}
		then.Content, err = decodePayload[Content](earlier.Payload)
		if spec := current.Action(e.Row.Action); spec != nil {
			then.Connector = spec.Connector
		}
		if hidden := then.WithoutSettings(current.File); *hidden.Error != *then.Outcome.Error || !bytes.Equal(hidden.Result, then.Outcome.Result) {
			return true, nil
		}
	}
	return false, err
}

// WithoutSettings returns the action's outcome without what a failure quotes of its target, or of its connector's
// settings in the file. The first release stored such errors as they came.
func (a *Action) WithoutSettings(file *workspace.File) Outcome {
	outcome := a.Outcome
	if outcome.Error == nil {
		return outcome
	}
	var literals []string
	if c := file.Connectors[a.Connector]; c != nil {
		literals = c.PrivateLiterals(a.Content.Parameters)
	}
	hide := func(text string) string { return workspace.HideTarget(a.Content.Target, text, literals...) }
	outcome.Error = &action.Failure{Code: outcome.Error.Code, Message: hide(outcome.Error.Message)}
	if hide(string(outcome.Result)) != string(outcome.Result) {
		outcome.Result = action.RewriteText(outcome.Result, hide)
	}
	return outcome
}
