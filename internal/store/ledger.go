package store

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
)

// rejectionMemory is how long a rejection keeps an agent from asking the same again.
const rejectionMemory = time.Hour

// entry names one fact in the ledger. Only its keyed hash is stored.
type entry []string

// under returns the entry as it is kept for one identity of a connector, since it says nothing of another.
func (e entry) under(id ConnectorIdentity) entry { return append(slices.Clip(e), string(id)) }

// MeansTheSameEverywhere reports whether a destination is a mail address. Any other, such as a channel, may be someone
// else through another connector.
func MeansTheSameEverywhere(destination string) bool {
	return strings.LastIndexByte(destination, '@') > 0
}

func contactEntry(delegation, destination string) entry {
	return entry{"contact", delegation, destination}
}

func recordEntry(r action.Record) entry { return entry{"record", r.Connector, r.Kind, r.ID} }

func rejectionEntry(delegation, name string, parameters jsontext.Value) entry {
	return entry{"rejection", delegation, name, string(parameters)}
}

func (r *Reader) recall(e entry) (value string, found bool, err error) {
	stored, err := memoized(&r.memo.ledger, string(joinParts(e)), func() (*string, error) {
		hash, err := r.keyed(e...)
		if err != nil {
			return nil, err
		}
		value, _, err := selectOne(r.ctx, r.q, scanValue[*string], `SELECT value FROM ledger WHERE hash = ? AND workspace = ?`, hash, r.Workspace)
		return value, err
	})
	if stored == nil {
		return "", false, err
	}
	return *stored, true, err
}

// recallUnder also finds what the first release entered, while the connector is as it was at the upgrade.
func (r *Reader) recallUnder(connector string, id ConnectorIdentity, e entry) (value string, found bool, err error) {
	if value, found, err = r.recall(e.under(id)); err != nil || found {
		return value, found, err
	}
	if upgraded, err := r.IdentityAtUpgrade(connector); err != nil || upgraded != id {
		return "", false, err
	}
	return r.recall(e)
}

func (tx *AgentTx) forgetUnder(connector string, id ConnectorIdentity, e entry) error {
	if err := tx.forget(e.under(id)); err != nil {
		return err
	}
	if upgraded, err := tx.IdentityAtUpgrade(connector); err != nil || upgraded != id {
		return err
	}
	return tx.forget(e)
}

func (tx *AgentTx) remember(e entry, value string) error {
	delete(tx.memo.ledger, string(joinParts(e)))
	hash, err := tx.keyed(e...)
	if err != nil {
		return err
	}
	return tx.exec(`INSERT INTO ledger (hash, workspace, value) VALUES (?, ?, ?)
		ON CONFLICT (hash) DO UPDATE SET value = excluded.value`, hash, tx.Workspace, value)
}

func (tx *AgentTx) forget(e entry) error {
	delete(tx.memo.ledger, string(joinParts(e)))
	hash, err := tx.keyed(e...)
	if err != nil {
		return err
	}
	return tx.exec(`DELETE FROM ledger WHERE hash = ? AND workspace = ?`, hash, tx.Workspace)
}

// Contacted returns those of the destinations to whom an approved message of the delegation has been delivered.
func (r *Reader) Contacted(delegation, connector string, id ConnectorIdentity, destinations []string) (contacted []string, err error) {
	for _, destination := range destinations {
		var found bool
		if e := contactEntry(delegation, destination); MeansTheSameEverywhere(destination) {
			_, found, err = r.recall(e)
		} else {
			_, found, err = r.recallUnder(connector, id, e)
		}
		if err != nil {
			return nil, err
		} else if found {
			contacted = append(contacted, destination)
		}
	}
	return contacted, nil
}

// Created returns those of the records that the agent made under this identity of their connector.
func (r *Reader) Created(agentID string, id ConnectorIdentity, records []action.Record) ([]action.Record, error) {
	var created []action.Record
	for _, record := range records {
		if maker, _, err := r.recallUnder(record.Connector, id, recordEntry(record)); err != nil {
			return nil, err
		} else if maker == agentID {
			created = append(created, record)
		}
	}
	return created, nil
}

// RecentlyRejected reports whether a person rejected this very action in the delegation within the hour.
func (r *Reader) RecentlyRejected(d Delegation, name string, parameters jsontext.Value) (bool, error) {
	since := r.Now.Add(-rejectionMemory)
	if !d.RejectedAt.After(since) {
		return false, nil
	}
	value, found, err := r.recall(rejectionEntry(d.ID, name, parameters))
	if err != nil || !found {
		return false, err
	}
	at, err := strconv.ParseInt(value, 10, 64)
	return at > micros(since), err
}

func (tx *Tx) noteRejection(a *Action) error {
	asked := a.Content.Parameters
	if a.Content.Original != nil {
		asked = a.Content.Original
	}
	if err := tx.remember(rejectionEntry(a.Delegation, a.Name, asked), strconv.FormatInt(micros(tx.Now), 10)); err != nil {
		return err
	}
	delete(tx.memo.delegations, a.Delegation)
	return tx.update(`UPDATE delegations SET rejected_at = ? WHERE workspace = ? AND id = ?`, micros(tx.Now), tx.Workspace, a.Delegation)
}

// noteEffects enters what an action that succeeded has done: whom it wrote to, and which records it made or deleted.
func (tx *AgentTx) noteEffects(a *Action, result jsontext.Value) error {
	id, err := tx.IdentityOf(a)
	if err != nil {
		return err
	}
	facts := a.Content.Facts
	if a.Approved && facts.Has(action.ExternalSend) {
		for _, destination := range facts.Outside {
			e := contactEntry(a.Delegation, destination)
			if !MeansTheSameEverywhere(destination) {
				e = e.under(id)
			}
			if err := tx.remember(e, ""); err != nil {
				return err
			}
		}
	}
	current, err := tx.Policy()
	if err != nil {
		return err
	}
	// Where the catalog has moved on, ownership can only be lost.
	spec := current.Actions[a.Name]
	moved := !current.HasTarget(a.Name, a.Content.Target)
	if spec == nil || moved || spec.Deletes() {
		for _, record := range facts.Changes {
			if err := tx.forgetUnder(record.Connector, id, recordEntry(record)); err != nil {
				return err
			}
		}
		return nil
	}
	// A result that does not name its record gains no ownership, which is the safe side.
	created, _ := spec.Created(a.Content.Parameters, result, facts)
	for _, record := range created {
		if err := tx.remember(recordEntry(record).under(id), a.AgentID); err != nil {
			return err
		}
	}
	return nil
}
