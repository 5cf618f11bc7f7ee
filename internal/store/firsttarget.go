package store

import (
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// The first release stored a connector's whole URL or command as each action's target, and errors that quote them.

// HoldsAddress reports whether a payload has a connector's arguments or URL path, and so must not leave the server.
func (r *Reader) HoldsAddress(e Evidence) (bool, error) {
	if e.Row.Decision != "" {
		target, err := targetIn(e)
		return workspace.PublicTarget(target) != target, err
	}
	var outcome payload[struct {
		Error action.Failure `json:"error"`
	}]
	if !strings.Contains(e.Payload, `"error":{`) {
		return false, nil
	} else if err := json.Unmarshal([]byte(e.Payload), &outcome); err != nil {
		return false, err
	}
	story, err := r.Story(&Action{ID: e.Row.TraceID})
	for _, earlier := range story {
		if message := outcome.Data.Error.Message; err == nil && earlier.Row.Decision != "" {
			var target string
			if target, err = targetIn(earlier); workspace.HideTarget(target, message) != message {
				return true, nil
			}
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

// ErrorWithoutAddress returns the action's error, if any, without what it quotes of its target's arguments or URL path.
func (a *Action) ErrorWithoutAddress() *action.Failure {
	if a.Outcome.Error == nil {
		return nil
	}
	failure := *a.Outcome.Error
	failure.Message = workspace.HideTarget(a.Content.Target, failure.Message)
	return &failure
}
