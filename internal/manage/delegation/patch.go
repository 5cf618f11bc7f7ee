package delegation

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Patch changes a delegation. What it leaves out stays as it is, so that no check is dropped by accident.
type Patch struct {
	Title   *string      `json:"title,omitzero"`
	Toggles TogglesPatch `json:"toggles,omitzero"`
}

// TogglesPatch changes some toggles.
type TogglesPatch struct {
	AskBeforeExternal *bool       `json:"ask_before_external,omitzero"`
	AskOver           AmountPatch `json:"ask_over,omitzero" doc:"null turns it off."`
	StopWhileWaiting  *bool       `json:"stop_while_waiting,omitzero"`
	Cap               AmountPatch `json:"cap,omitzero" doc:"null turns it off."`
}

// AmountPatch tells an amount that is null from one that is left out.
type AmountPatch struct {
	Set    bool
	Amount *action.Amount
}

// UnmarshalJSON reads an amount or null.
func (p *AmountPatch) UnmarshalJSON(text []byte) error {
	p.Set = true
	return json.Unmarshal(text, &p.Amount)
}

// MarshalJSON writes the amount or null.
func (p AmountPatch) MarshalJSON() ([]byte, error) { return json.Marshal(p.Amount) }

// Patch changes a delegation's title or toggles.
func (s *Service) Patch(ctx context.Context, caller identity.Caller, id string, patch Patch) (Delegation, error) {
	return s.change(ctx, caller, id, func(tx *store.Tx, d store.Delegation) error {
		if err := checkLive(d); err != nil {
			return err
		}
		setIfGiven(&d.Title, patch.Title)
		setIfGiven(&d.Toggles.AskBeforeExternal, patch.Toggles.AskBeforeExternal)
		setIfGiven(&d.Toggles.StopWhileWaiting, patch.Toggles.StopWhileWaiting)
		if patch.Toggles.AskOver.Set {
			d.Toggles.AskOver = patch.Toggles.AskOver.Amount
		}
		if patch.Toggles.Cap.Set {
			d.Toggles.Cap = patch.Toggles.Cap.Amount
		}
		if err := fault.CheckLine("title", d.Title, maxTitleRunes); err != nil {
			return err
		}
		return tx.SaveDelegation(caller, d)
	})
}

// LastChangedBy names whoever last changed a delegation.
func (s *Service) LastChangedBy(ctx context.Context, caller identity.Caller, id string) (string, error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return "", err
	}
	actor, err := view.LastChangedBy(id)
	return identity.ActorName(actor), err
}

func setIfGiven[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}
