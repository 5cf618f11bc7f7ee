package decide

import (
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// sessionName names the MCP session that the case's action would run in now.
func (c *Case) sessionName(r *store.Reader, delegation string) (string, error) {
	if c.content.Via != workspace.MCP {
		return "", nil
	}
	s, err := r.Session(c.prepared.Action.Connector, delegation)
	return s.Name(), err
}

// bindToSession has a judged action name its session, so that an approval fits no later one.
func (c *Case) bindToSession(r *store.Reader, delegation string, a *store.Action) error {
	name, err := c.sessionName(r, delegation)
	switch {
	case err != nil:
		return err
	case c.sessionAtLookup != nil && *c.sessionAtLookup != name:
		return errStale
	case name == "":
		return nil
	}
	return MoveToSession(r, a, name)
}

// MoveToSession gives an action another session, and the digest that follows.
func MoveToSession(r *store.Reader, a *store.Action, name string) error {
	a.Content.Session = name
	return r.Reseal(a)
}
