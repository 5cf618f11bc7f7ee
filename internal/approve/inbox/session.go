package inbox

import (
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
