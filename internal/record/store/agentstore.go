package store

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// ForAgents returns the handle that the agents' side gets.
func (s *Store) ForAgents() AgentStore { return AgentStore{s} }

// AgentStore is a handle on the store that cannot approve, execute or administer anything.
type AgentStore struct{ store *Store }

// Read is [Store.Read].
func (s AgentStore) Read(ctx context.Context, workspace string) *Reader {
	return s.store.Read(sqldb.ForAgent(ctx), workspace)
}

// Credential is [Store.Credential].
func (s AgentStore) Credential(ctx context.Context, secret string) (Credential, error) {
	return s.store.Credential(sqldb.ForAgent(ctx), secret)
}

// Now is [Store.Now].
func (s AgentStore) Now() time.Time { return s.store.Now() }

// Write is [Store.Write], but refuses at once when too many of one agent's changes are waiting. People and the executor are never
// refused, so that the kill switch works under any load.
func (s AgentStore) Write(ctx context.Context, workspace string, change func(*AgentTx) error) error {
	return s.WriteWanting(ctx, workspace, Want{}, change)
}

// WriteWanting is [AgentStore.Write] with a hint.
func (s AgentStore) WriteWanting(ctx context.Context, workspace string, want Want, change func(*AgentTx) error) error {
	return s.store.submit(ctx, workspace, fromAgent, want, func(tx *Tx) error { return change(&tx.AgentTx) })
}
