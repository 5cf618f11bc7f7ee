package inbox

import (
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/store"
)

// connectorChange says how the connector differs between two versions of an action, by key and never by value.
func connectorChange(was, is store.Content) string {
	const changed = "the connector's settings changed"
	change := is.ConnectorChange
	if change == nil || change.From != was.Identity {
		if was.Identity == "" || is.Identity == "" || was.Identity == is.Identity {
			return ""
		}
		return changed
	}
	keys := slices.Clip(change.Keys)
	if change.Address {
		keys = append(keys, "the address in a secret")
	}
	return strings.TrimSuffix(changed+": "+strings.Join(keys, ", "), ": ")
}
