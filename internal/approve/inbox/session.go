package inbox

import (
	"fmt"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// addSession says what has become of the MCP session of an action that a person can still release.
func (b *cardBuilder) addSession(card *Card, a *store.Action) error {
	if a.Content.Via != workspace.MCP || a.State != action.Held && !a.DeadLetter {
		return nil
	}
	if current, err := b.view.Policy(); err != nil {
		return err
	} else if spec := current.Connectors[a.Connector]; spec != nil {
		card.SessionShared = spec.SharedSession
	}
	s, err := b.view.Session(a.Connector, a.Delegation)
	if s.LostFor(a) {
		card.SessionLost = s.LostBecause
	}
	card.SessionUsed = s.UsedSince(a)
	return err
}

// ConnectorWarnings words what has become of the connector and its session.
func (c Card) ConnectorWarnings() (warnings []string) {
	if c.ConnectorChanged != "" {
		warnings = append(warnings, "Since the agent proposed this, "+c.ConnectorChanged+". It may now run somewhere else, or as someone else.")
	}
	if c.SessionShared {
		warnings = append(warnings, "All agents share one session with this MCP server. If it keeps state, another may change that before this runs.")
	}
	if c.SessionLost != "" {
		warnings = append(warnings, fmt.Sprintf("The agent's session with the MCP server was lost (%s). This would run in a new one, "+
			"without what its earlier calls had set there, such as a working directory. No approval from before the loss counts.", c.SessionLost.Words()))
	}
	if c.SessionUsed {
		warnings = append(warnings, "The agent has called this MCP server again since it proposed this. "+
			"If the server keeps state, such as a working directory, those calls may have changed it.")
	}
	return warnings
}
