package ledger

import (
	"cmp"
	"crypto/sha256"
	"strings"
	"unique"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// key stands for an entry. It is short, because there may be millions.
type key [12]byte

func keyOf(parts ...string) key {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return key(sum[:len(key{})])
}

// Memory is a [Source] in memory. Its methods never fail.
type Memory struct {
	agentIDs map[string]string
	entries  map[key]unique.Handle[string]
	// spend is by account and currency, and then by day.
	spend map[key]map[string]action.Amount
}

// NewMemory returns an empty ledger that looks agents up in agentIDs. One that is not there goes by its name.
func NewMemory(agentIDs map[string]string) *Memory {
	return &Memory{agentIDs, map[key]unique.Handle[string]{}, map[key]map[string]action.Amount{}}
}

// AgentID implements [Source].
func (m *Memory) AgentID(name string) (string, error) { return cmp.Or(m.agentIDs[name], name), nil }

// Find implements [Source].
func (m *Memory) Find(entries []Entry) ([]*string, error) {
	values := make([]*string, len(entries))
	for i, e := range entries {
		if value, found := m.entries[keyOf(e...)]; found {
			values[i] = new(value.Value())
		}
	}
	return values, nil
}

// Spent implements [Source].
func (m *Memory) Spent(account, currency, fromDay string) (total action.Amount, _ error) {
	for day, amount := range m.spend[keyOf(account, currency)] {
		if day >= fromDay {
			total = total.Add(amount)
		}
	}
	return total, nil
}

// Apply makes an action's changes.
func (m *Memory) Apply(a *Action, changes Changes) {
	for _, e := range changes.Noted {
		m.entries[keyOf(e...)] = unique.Make("")
	}
	for _, e := range changes.Owned {
		m.entries[keyOf(e...)] = unique.Make(changes.Owner)
	}
	for _, e := range changes.Deleted {
		delete(m.entries, keyOf(e...))
	}
	if changes.Reservation == nil {
		return
	}
	if old := a.Reservation; old.Held {
		for _, account := range old.Accounts {
			m.spend[keyOf(account, old.Currency)][old.Day] -= old.Amount
		}
	}
	if a.Reservation = *changes.Reservation; a.Reservation.Held {
		m.Spend(a.Reservation)
	}
}

// Spend counts a cost against its accounts.
func (m *Memory) Spend(r Reservation) {
	for _, account := range r.Accounts {
		k := keyOf(account, r.Currency)
		if m.spend[k] == nil {
			m.spend[k] = map[string]action.Amount{}
		}
		m.spend[k][r.Day] = m.spend[k][r.Day].Add(r.Amount)
	}
}
