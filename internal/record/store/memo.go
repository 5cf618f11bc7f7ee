package store

import (
	"hash"
	"maps"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
)

const (
	// memoLife bounds how large a memo grows, and how long an edit made behind the server's back goes unseen.
	memoLife = time.Second
	// A memo keeps this many actions for the executor, each with at most this much from the agent and its lookup.
	maxKeptActions = 256
	maxKeptBytes   = 8 << 10
)

// memo saves reading a row again. Whatever writes a row forgets it here. A writer hands its memo from one transaction to
// the next, so nothing in it may depend on the time.
type memo struct {
	header      *header
	campaigns   *[]Campaign
	people      []PersonRecord
	agents      map[string]AgentRecord
	delegations map[string]Delegation
	mac         hash.Hash
	// keyEnds holds when each key ends: never if it is 0, and already if it is nil.
	keyEnds  map[string]*int64
	ledger   map[string]*string
	upgraded map[string]ConnectorIdentity
	// lastRows holds the seq of each action's last row.
	lastRows map[string]int64
	spent    map[spendQuery]action.Amount
	// freeKeys is prefetched. actions are prefetched or kept, and each serves once, since its reader may change it.
	freeKeys map[string]bool
	actions  map[string]*Action
}

func memoized[K comparable, V any](memo *map[K]V, key K, read func() (V, error)) (V, error) {
	if value, known := (*memo)[key]; known {
		return value, nil
	}
	value, err := read()
	if err == nil {
		if *memo == nil {
			*memo = map[K]V{}
		}
		(*memo)[key] = value
	}
	return value, err
}

// keep notes an action as it has just been stored, if the executor is about to need it.
func (m *memo) keep(a *Action) {
	delete(m.actions, a.ID)
	if worthKeeping(a) && len(m.actions) < maxKeptActions {
		m.actions[a.ID] = new(*a)
	}
}

// worthKeeping leaves out whatever was held, whose request changes apart from it.
func worthKeeping(a *Action) bool {
	c := &a.Content
	return (a.State == action.Queued || a.State == action.Executing) && a.Request == nil && a.outcomeSeq == 0 &&
		c.Size() <= maxKeptBytes
}

// handover is the memo of a writer's last commit, with what the workspace's row was left as.
type handover struct {
	memo     memo
	revision int64
	head     string
	born     time.Time
}

// takeOver starts from the last commit's memo, unless anyone else has written to the workspace since. The head tells
// apart two histories with one revision, as there can be after a failover.
func (tx *Tx) takeOver(last handover) {
	h := tx.memo.header
	if last.revision == h.revision && last.head == h.headHash && time.Since(last.born) < memoLife {
		tx.memo, tx.memoBorn = last.memo, last.born
		tx.memo.header = h
		return
	}
	tx.memo.actions, tx.memoBorn = map[string]*Action{}, time.Now()
}

// handOn is for after the commit has succeeded.
func (tx *Tx) handOn() handover {
	tx.memo.freeKeys = nil
	maps.DeleteFunc(tx.memo.actions, func(_ string, a *Action) bool { return !worthKeeping(a) })
	return handover{tx.memo, tx.revision, tx.head, tx.memoBorn}
}
