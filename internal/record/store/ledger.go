package store

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// rejectionMemory is how long a rejection keeps an agent from asking the same again.
const rejectionMemory = time.Hour

// mostCached is how many entries are read one by one, through the cache.
const mostCached = 4

// entry names one fact in the ledger. Its first part is its kind. Of the rest only a keyed hash is stored.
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
	stored, err := cached(r, &r.cache.ledger, string(joinParts(e)), func() (*string, error) {
		hash, err := r.keyed(e...)
		if err != nil {
			return nil, err
		}
		value, _, err := selectOne(sqldb.OnlyTable(r.ctx, "ledger"), r.q, scanValue[*string], `SELECT value FROM ledger WHERE hash = ? AND workspace = ?`, hash, r.Workspace)
		return value, err
	}, "ledger")
	if stored == nil {
		return "", false, err
	}
	return *stored, true, err
}

// recallAll is recall for many entries, in few queries. It gives nil for one that is not found.
func (r *Reader) recallAll(entries []entry) ([]*string, error) {
	values := make([]*string, len(entries))
	// An ordinary action has few, and the cache often knows them.
	if len(entries) <= mostCached {
		for i, e := range entries {
			if value, found, err := r.recall(e); err != nil {
				return nil, err
			} else if found {
				values[i] = &value
			}
		}
		return values, nil
	}
	hashes, err := r.hashAll(entries)
	if err != nil {
		return nil, err
	}
	stored := map[string]*string{}
	for set := range inSets(r.meter, hashes) {
		if err := r.q.Query(r.ctx, `SELECT hash, value FROM ledger WHERE workspace = ? AND hash IN `+marks(len(set)),
			append([]any{r.Workspace}, set...), func(row scanner) error {
				var hash []byte
				value := new(string)
				err := row.Scan(&hash, value)
				stored[string(hash)] = value
				return err
			}); err != nil {
			return nil, err
		}
	}
	for i, hash := range hashes {
		values[i] = stored[string(hash.([]byte))]
	}
	return values, nil
}

func (r *Reader) hashAll(entries []entry) (hashes []any, err error) {
	hashes = make([]any, len(entries))
	for i := 0; i < len(entries) && err == nil; i++ {
		hashes[i], err = r.keyed(entries[i]...)
	}
	return hashes, err
}

// rowsToWrite gives each entry's hash and kind once, in the order of the index.
func (tx *AgentTx) rowsToWrite(entries []entry) ([][]any, error) {
	rows := make([][]any, len(entries))
	for i, e := range entries {
		hash, err := tx.keyed(e...)
		if err != nil {
			return nil, err
		}
		rows[i] = []any{hash, e[0]}
	}
	byHash := func(a, b []any) int { return bytes.Compare(a[0].([]byte), b[0].([]byte)) }
	slices.SortFunc(rows, byHash)
	return slices.CompactFunc(rows, func(a, b []any) bool { return byHash(a, b) == 0 }), nil
}

func (tx *AgentTx) remember(e entry, value string) error { return tx.rememberAll([]entry{e}, value) }

func (tx *AgentTx) rememberAll(entries []entry, value string) error {
	rows, err := tx.rowsToWrite(entries)
	if err != nil {
		return err
	}
	for i := range rows {
		rows[i] = append(rows[i], tx.Workspace, value, micros(tx.Now))
	}
	return tx.insertRows(`INSERT INTO ledger (hash, kind, workspace, value, written_at) VALUES`,
		`ON CONFLICT (hash) DO UPDATE SET kind = excluded.kind, value = excluded.value, written_at = excluded.written_at`, rows)
}

func (tx *AgentTx) forget(entries ...entry) error {
	rows, err := tx.rowsToWrite(entries)
	if err != nil {
		return err
	}
	hashes := make([]any, len(rows))
	for i, row := range rows {
		hashes[i] = row[0]
	}
	return tx.execIn(`DELETE FROM ledger WHERE workspace = ? AND hash IN`, hashes, tx.Workspace)
}

// formsOf gives the entries under which a fact about a connector may be kept, the latest first. What the first release
// entered counts while the connector is as it was at the upgrade.
func (r *Reader) formsOf(connector string, id ConnectorIdentity, e entry) ([]entry, error) {
	if upgraded, err := r.IdentityAtUpgrade(connector); err != nil || upgraded != id {
		return []entry{e.under(id)}, err
	}
	return []entry{e.under(id), e}, nil
}

// recallEach gives, for each fact, the value of the first of its forms that is found, or nil.
func (r *Reader) recallEach(facts [][]entry) ([]*string, error) {
	found, err := r.recallAll(slices.Concat(facts...))
	if err != nil {
		return nil, err
	}
	values := make([]*string, len(facts))
	for i, forms := range facts {
		values[i], found = cmp.Or(found[:len(forms)]...), found[len(forms):]
	}
	return values, nil
}

// recallUnder is recall for a fact about a connector.
func (r *Reader) recallUnder(connector string, id ConnectorIdentity, e entry) (value string, found bool, err error) {
	forms, err := r.formsOf(connector, id, e)
	for i := 0; i < len(forms) && err == nil && !found; i++ {
		value, found, err = r.recall(forms[i])
	}
	return value, found, err
}

// Contacted returns those of the destinations to whom an approved message of the delegation has been delivered.
func (r *Reader) Contacted(delegation, connector string, id ConnectorIdentity, destinations []string) (contacted []string, err error) {
	facts := make([][]entry, len(destinations))
	for i, destination := range destinations {
		if e := contactEntry(delegation, destination); MeansTheSameEverywhere(destination) {
			facts[i] = []entry{e}
		} else if facts[i], err = r.formsOf(connector, id, e); err != nil {
			return nil, err
		}
	}
	values, err := r.recallEach(facts)
	for i, value := range values {
		if value != nil {
			contacted = append(contacted, destinations[i])
		}
	}
	return contacted, err
}

func (r *Reader) formsOfRecords(id ConnectorIdentity, records []action.Record) (facts [][]entry, err error) {
	facts = make([][]entry, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		facts[i], err = r.formsOf(records[i].Connector, id, recordEntry(records[i]))
	}
	return facts, err
}

// Created returns those of the records that the agent made under this identity of their connector.
func (r *Reader) Created(agentID string, id ConnectorIdentity, records []action.Record) (created []action.Record, err error) {
	facts, err := r.formsOfRecords(id, records)
	if err != nil {
		return nil, err
	}
	makers, err := r.recallEach(facts)
	for i, maker := range makers {
		if maker != nil && *maker == agentID {
			created = append(created, records[i])
		}
	}
	return created, err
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
		contacts := make([]entry, len(facts.Outside))
		for i, destination := range facts.Outside {
			if contacts[i] = contactEntry(a.Delegation, destination); !MeansTheSameEverywhere(destination) {
				contacts[i] = contacts[i].under(id)
			}
		}
		if err := tx.rememberAll(contacts, ""); err != nil {
			return err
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
		forms, err := tx.formsOfRecords(id, facts.Changes)
		if err != nil {
			return err
		}
		return tx.forget(slices.Concat(forms...)...)
	}
	created, err := tx.recordsMadeBy(a, current, result)
	if err != nil {
		return err
	}
	made := make([]entry, len(created))
	for i, record := range created {
		made[i] = recordEntry(record).under(id)
	}
	return tx.rememberAll(made, a.AgentID)
}
