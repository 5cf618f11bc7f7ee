package inbox

import (
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/record/store"
)

// connectorChange says how the connector differs between two versions of an action, by key and never by value.
func connectorChange(was, is store.Content) string {
	change := is.ConnectorChange
	if change == nil || change.From != was.Identity {
		if was.Identity == "" || is.Identity == "" || was.Identity == is.Identity {
			return ""
		}
		change = &store.ConnectorChange{}
	}
	return describeConnectorChange(*change)
}

func describeConnectorChange(change store.ConnectorChange) string {
	keys := slices.Clip(change.Keys)
	if change.Address {
		keys = append(keys, "the address in a secret")
	}
	return strings.TrimSuffix("the connector's settings changed: "+strings.Join(keys, ", "), ": ")
}
