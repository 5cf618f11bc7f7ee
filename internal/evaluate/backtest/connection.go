package backtest

import (
	"cmp"

	"github.com/countersign-gate/countersign/internal/record/ledger"
	"github.com/countersign-gate/countersign/internal/record/store"
)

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
func (r *run) recorded(name string, content *store.Content) ledger.Connection {
	upgraded := r.upgraded[connectorOf(r.then, name)]
	id := cmp.Or(content.Identity, upgraded)
	return ledger.Connection{Identity: string(id), AsAtUpgrade: id == upgraded, BeforeUpgrade: content.Identity == ""}
}

// imagined returns the connection that it would have had. No secret is read for a candidate, so the secret addresses
// are taken to be the recorded ones.
func (r *run) imagined(name string, content *store.Content) ledger.Connection {
	c, connector := r.recorded(name, content), connectorOf(r.candidate, name)
	id := r.candidate.Identity(connector, "").WithAddressesOf(store.ConnectorIdentity(c.Identity))
	c.Identity, c.AsAtUpgrade = string(id), id == r.upgraded[connector]
	return c
}

func connectorOf(file store.Policy, name string) string {
	if spec := file.Actions[name]; spec != nil {
		return spec.Connector
	}
	return ""
}
