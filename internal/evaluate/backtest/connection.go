package backtest

import "github.com/countersign-gate/countersign/internal/record/store"

// connection is the connector identity under which an action's records and contacts count.
type connection struct {
	identity store.ConnectorIdentity
	// beforeUpgrade marks an action of the first release, and asAtUpgrade one that can rely on what those entered.
	beforeUpgrade, asAtUpgrade bool
}

// noteUpgraded reads the identities that a file's connectors had at the upgrade.
func (r *run) noteUpgraded(file store.Policy) (err error) {
	for name := range file.Connectors {
		if r.upgraded[name], err = r.view.IdentityAtUpgrade(name); err != nil {
			return err
		}
	}
	return nil
}

// recorded returns the connection that an action had.
func (r *run) recorded(name string, content *store.Content) connection {
	c, upgraded := connection{identity: content.Identity, beforeUpgrade: content.Identity == ""}, r.upgraded[connectorOf(r.then, name)]
	if c.beforeUpgrade {
		c.identity = upgraded
	}
	c.asAtUpgrade = c.identity == upgraded
	return c
}

// imagined returns the connection that it would have had. No secret is read for a candidate, so the secret addresses
// are taken to be the recorded ones.
func (r *run) imagined(name string, content *store.Content) connection {
	c, connector := r.recorded(name, content), connectorOf(r.candidate, name)
	c.identity = r.candidate.Identity(connector, "").WithAddressesOf(c.identity)
	c.asAtUpgrade = c.identity == r.upgraded[connector]
	return c
}

func connectorOf(file store.Policy, name string) string {
	if spec := file.Actions[name]; spec != nil {
		return spec.Connector
	}
	return ""
}
