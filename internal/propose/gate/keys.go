package gate

import (
	"context"
	"sync"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
)

// keyMemory is how long a key is known without asking the database.
const keyMemory = time.Second

// keys remembers whose keys were presented lately. That a key still works is never taken from here.
type keys struct {
	mu    sync.Mutex
	since time.Time
	known map[string]identity.Agent
}

func (k *keys) recall(hash string) (identity.Agent, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if time.Since(k.since) > keyMemory {
		k.since, k.known = time.Now(), map[string]identity.Agent{}
	}
	agent, known := k.known[hash]
	return agent, known
}

func (k *keys) remember(agent identity.Agent) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.known[agent.KeyHash] = agent
}

// Authenticate returns the agent that a key belongs to.
func (g *Gate) Authenticate(ctx context.Context, key string) (identity.Agent, error) {
	credential, err := g.store.Credential(ctx, key)
	if err != nil {
		return identity.Agent{}, err
	}
	if credential.Kind != identity.AgentKey {
		return identity.Agent{}, fault.New(fault.Forbidden, "this route is for agents: call it with a delegation's key")
	}
	return identity.Agent{Workspace: credential.Workspace, Name: credential.Name, Delegation: credential.Owner, KeyHash: string(identity.Hash(key))}, nil
}

// Recognize is [Gate.Authenticate] for a door that will only call [Gate.Propose], which checks the key itself. It may
// therefore return an agent whose key ended within the last second.
func (g *Gate) Recognize(ctx context.Context, key string) (identity.Agent, error) {
	if agent, known := g.keys.recall(string(identity.Hash(key))); known {
		return agent, nil
	}
	agent, err := g.Authenticate(ctx, key)
	if err == nil {
		g.keys.remember(agent)
	}
	return agent, err
}
