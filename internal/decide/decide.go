// Package decide puts a proposal before the engine: it does what it can outside the workspace's lock, then reads the
// state and gives the verdict under it, so that the state still holds at the commit.
package decide

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/opa"
	"github.com/countersign-gate/countersign/internal/policy"
	"github.com/countersign-gate/countersign/internal/store"
)

// errStale says that the file changed, a deny was lifted or a key was freed, between preparing a case and judging it.
var errStale = fault.New(fault.Unavailable, "the workspace file keeps changing: try again").After(time.Second)

// Decider prepares cases.
type Decider struct {
	Store   store.AgentStore
	Engines *opa.Client
}

// Case is a proposal with its facts under one version of the file.
type Case struct {
	Policy   store.Policy
	prepared *policy.Prepared
	proposal action.Proposal
	// earlier is the stored action, where it is being judged again for a person.
	earlier *store.Action
	elapsed time.Duration
	// What was gathered from outside.
	lookedUp string
	lookup   jsontext.Value
	external *policy.External
}

// Settle runs attempt again for as long as the file changes under it.
func Settle(attempt func() error) error {
	err := attempt()
	for tries := 1; errors.Is(err, errStale) && tries < 5; tries++ {
		err = attempt()
	}
	return err
}

// Prepare works out the facts of a new proposal.
func (d Decider) Prepare(current store.Policy, agent string, p action.Proposal) (*Case, error) {
	spec := current.Agents[agent]
	if spec == nil {
		return nil, fault.New(fault.Unauthenticated, "the agent %q has been removed from the workspace", agent)
	}
	started := time.Now()
	prepared := policy.Prepare(current.File, spec, p, nil)
	return &Case{Policy: current, prepared: prepared, proposal: p, elapsed: time.Since(started)}, nil
}

// Reopen works out the facts of a stored action under today's file, for a person who wants to release it with
// these parameters.
func (d Decider) Reopen(ctx context.Context, workspace string, a *store.Action, parameters jsontext.Value) (*Case, error) {
	view := d.Store.Read(ctx, workspace)
	current, err := view.Policy()
	if err != nil {
		return nil, err
	}
	if record, err := view.Agent(a.Agent); fault.Is(err, fault.NotFound) || err == nil && record.ID != a.AgentID {
		return nil, fault.New(fault.Blocked, "the agent %q has been removed from the workspace", a.Agent)
	} else if err != nil {
		return nil, err
	}
	c, err := d.Prepare(current, a.Agent, action.Proposal{
		Action: a.Name, Parameters: parameters, Context: a.Content.Context, IdempotencyKey: a.Content.Key,
	})
	if err != nil {
		return nil, err
	}
	c.earlier = a
	return c, d.Gather(ctx, c, a.Delegation)
}

// Judge gives the verdict on the state that r sees, and writes it into a with the digest of what would be sent.
func (c *Case) Judge(r *store.Reader, d store.Delegation, a *store.Action) error {
	if current, err := r.Policy(); err != nil {
		return err
	} else if !current.Same(c.Policy) || c.NeedsLookup() && c.lookedUp == "" {
		return errStale
	}
	state, err := c.loadState(r, d)
	if err != nil {
		return err
	}
	started := time.Now()
	content := store.Content{
		Parameters: c.prepared.Parameters, Context: c.proposal.Context, Key: c.proposal.IdempotencyKey,
		Facts: c.prepared.Facts, Target: c.Policy.Target(c.proposal.Action), Nonce: a.Content.Nonce,
		Version: c.Policy.Version, State: state, Verdict: policy.Evaluate(c.prepared, state, r.Now),
	}
	if r.Ungoverned() {
		content.Verdict, content.Ungoverned = policy.Ungoverned(c.prepared), true
	} else if c.Policy.Engine != nil && c.external == nil && content.Verdict.Enforced != action.Deny {
		return errStale
	}
	if c.lookedUp != "" {
		content.LookedUp, content.Lookup, content.Record = c.lookedUp, c.lookup, c.Policy.Record(c.prepared.Action.Lookup, c.lookup)
	}
	content.Latency = int64(c.elapsed + time.Since(started))
	if content.Nonce == "" {
		content.Nonce = rand.Text()
	}
	if !bytes.Equal(c.proposal.Parameters, content.Parameters) {
		content.Proposed = c.proposal.Parameters
	}
	if c.prepared.Action != nil {
		a.Connector, content.Sensitive = c.prepared.Action.Connector, c.prepared.Action.Sensitive
	}
	if connector := c.Policy.Connectors[a.Connector]; connector != nil {
		content.Via = connector.Type
	}
	a.Content = content
	a.Digest, err = Digest(a.Name, content)
	return err
}

// Digest covers everything that a person is shown and a connector is sent, so that an approval fits nothing else.
func Digest(name string, content store.Content) (string, error) {
	hash := sha256.New()
	err := json.MarshalWrite(hash, struct {
		Nonce      string         `json:"nonce"`
		Action     string         `json:"action"`
		Parameters jsontext.Value `json:"parameters"`
		Facts      action.Facts   `json:"facts"`
		Target     string         `json:"target"`
		Record     jsontext.Value `json:"record,omitzero"`
	}{content.Nonce, name, content.Parameters, content.Facts, content.Target, content.Record}, jsontext.AllowInvalidUTF8(true))
	return hex.EncodeToString(hash.Sum(nil)), err
}
