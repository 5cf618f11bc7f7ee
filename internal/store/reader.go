package store

import (
	"context"
	"hash"
	"time"

	"github.com/countersign-gate/countersign/internal/action"
)

// Reader reads one workspace. Nothing of another can be reached through it.
type Reader struct {
	Workspace string
	Now       time.Time

	ctx   context.Context
	q     querier
	store *Store
	memo  memo
}

// memo saves reading the same row for every change in a transaction. Whatever writes a row forgets it here.
type memo struct {
	header      *header
	campaigns   *[]Campaign
	people      []PersonRecord
	agents      map[string]AgentRecord
	delegations map[string]Delegation
	mac         hash.Hash
	liveKeys    map[string]bool
	ledger      map[string]*string
	spent       map[spendQuery]action.Amount
	// freeKeys and actions are prefetched. An action serves once, since its reader may change it.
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
