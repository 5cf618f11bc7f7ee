package store

import (
	"context"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/fault"
)

func lookupsEntry(a *Action) entry { return entry{"lookups", a.Agent, a.Content.Key} }

// noteLookup ties a lookup to the idempotency key of the proposal that it was made for, so that both are erased together.
func (tx *AgentTx) noteLookup(a *Action) error {
	ids, _, err := tx.recall(lookupsEntry(a))
	if err != nil {
		return err
	}
	return tx.remember(lookupsEntry(a), ids+" "+a.ID)
}

// Erase deletes all that stands beside a settled action's rows, and beside those of its lookups. The rows, the ledgers
// and the hash of its idempotency key stay. Follow it with [Store.Scour].
func (tx *Tx) Erase(actor string, a *Action) error {
	if a.Erased {
		return nil
	}
	openTask, err := tx.TaskOpen(a.ID)
	if err != nil {
		return err
	}
	if !a.storedState.Final() || a.DeadLetter || openTask {
		return fault.New(fault.Conflict, "only a settled action can be erased, and this one is open, in the dead letter or an open to-do: deal with it first").
			WithState(string(a.State))
	}
	if err := tx.eraseLookups(actor, a); err != nil {
		return err
	}
	if err := tx.eraseForms(a); err != nil {
		return err
	}
	// What remains is what the verdict's row says anyway.
	verdict := a.Content.FirstVerdict()
	kept := Content{Parameters: jsontext.Value("{}"), Version: a.Content.Version, Ungoverned: a.Content.Ungoverned, Verdict: verdict}
	kept.Verdict.Matched = nil
	for _, m := range verdict.Matched {
		kept.Verdict.Matched = append(kept.Verdict.Matched, action.Match{Layer: m.Layer, Rule: m.Rule, FailedRule: m.FailedRule, Effect: m.Effect, Shadow: m.Shadow})
	}
	remains, err := encode(kept)
	if err != nil {
		return err
	}
	delete(tx.memo.actions, a.ID)
	a.Erased, a.Content, a.Outcome = true, kept, Outcome{}
	if err := tx.exec(tx.store.db.erasePayloads()+` WHERE workspace = ? AND seq IN (SELECT seq FROM trail WHERE trace_id = ?)`,
		tx.Workspace, a.ID); err != nil {
		return err
	}
	if err := tx.update(`UPDATE actions SET remains = ? WHERE workspace = ? AND id = ? AND remains = ''`, remains, tx.Workspace, a.ID); err != nil {
		return err
	}
	return tx.record(a.row("action.erased", actor))
}

func (tx *Tx) eraseLookups(actor string, a *Action) error {
	if a.IsLookup() {
		return nil
	}
	ids, found, err := tx.recall(lookupsEntry(a))
	if err != nil || !found {
		return err
	}
	for id := range strings.FieldsSeq(ids) {
		lookup, err := tx.Action(id)
		if err == nil {
			err = tx.Erase(actor, lookup)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Erasable lists up to limit actions that settled before a time, and still have their payloads.
func (r *Reader) Erasable(before time.Time, limit int) ([]Due, error) {
	return selectAll(r.ctx, r.q, scanDue, `SELECT workspace, id FROM actions a WHERE workspace = ? AND remains = '' AND proposed_at <= ? AND due_at <= ?
		AND state NOT IN ('held', 'queued', 'executing') AND NOT dead_letter AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = a.id)
		ORDER BY proposed_at LIMIT ?`, r.Workspace, micros(before), micros(before), limit)
}

// Scour has the database let go of deleted bytes, as far as it can.
func (s *Store) Scour(ctx context.Context) error { return s.db.scour(ctx) }
