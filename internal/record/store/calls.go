package store

import (
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/ledger"
)

func callEntry(delegation string, intentHash []byte) ledger.Entry {
	return ledger.Entry{"call", delegation, string(intentHash)}
}

// FinishedAt is when a final action reached its state.
func (a *Action) FinishedAt() time.Time {
	if a.Lapsed() && a.State == action.Expired {
		return a.Request.ExpiresAt
	}
	return a.DueAt
}

// LastCall returns the delegation's action that identical calls join, or nil.
func (r *Reader) LastCall(delegation string, p action.Proposal) (*Action, error) {
	intent, err := r.intent(p)
	if err != nil {
		return nil, err
	}
	id, found, err := r.findEntry(callEntry(delegation, intent))
	if err != nil || !found {
		return nil, err
	}
	return r.Action(id)
}

// BeginJoining has identical calls join a new action.
func (tx *AgentTx) BeginJoining(a *Action) error {
	return tx.putEntry(callEntry(a.Delegation, a.intentHash), a.ID)
}

// EndJoining stops identical calls from joining the action.
func (tx *AgentTx) EndJoining(a *Action) error {
	call := callEntry(a.Delegation, a.intentHash)
	if id, _, err := tx.findEntry(call); err != nil || id != a.ID {
		return err
	}
	return tx.deleteEntries(call)
}

func (r *Reader) intent(p action.Proposal) ([]byte, error) {
	return r.keyed("intent", p.Action, string(p.Parameters))
}
