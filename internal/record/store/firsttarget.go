package store

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// The first release stored a connector's whole URL or command as each action's target, and errors that quote them.

// HoldsAddress reports whether a payload has a connector's arguments or URL path, and so must not leave the server.
func (r *Reader) HoldsAddress(e Evidence) (bool, error) {
	if e.Row.Decision != "" {
		target, err := targetIn(e)
		return workspace.PublicTarget(target) != target, err
	}
	if !strings.Contains(e.Payload, `"error":{`) {
		return false, nil
	}
	var outcome payload[Outcome]
	if err := json.Unmarshal([]byte(e.Payload), &outcome); err != nil || outcome.Data.Error == nil {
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
		var content payload[Content]
		err = json.Unmarshal([]byte(earlier.Payload), &content)
		then := Action{Content: content.Data, Outcome: outcome.Data}
		if spec := current.Action(e.Row.Action); spec != nil {
			then.Connector = spec.Connector
		}
		if hidden := then.WithoutSettings(current.File); *hidden.Error != *then.Outcome.Error || !bytes.Equal(hidden.Result, then.Outcome.Result) {
			return true, nil
		}
	}
	return false, err
}

func targetIn(e Evidence) (string, error) {
	if e.Payload == "" {
		return "", nil
	}
	var content payload[struct {
		Target string `json:"target"`
	}]
	err := json.Unmarshal([]byte(e.Payload), &content)
	return content.Data.Target, err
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
