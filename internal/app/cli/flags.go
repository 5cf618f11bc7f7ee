package cli

import (
	"errors"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
)

// amountValue is an amount of money, or "off".
type amountValue struct{ patch *delegation.AmountPatch }

func (amountValue) Type() string   { return "AMOUNT" }
func (amountValue) String() string { return "" }

func (v amountValue) Set(text string) error {
	*v.patch = delegation.AmountPatch{Set: true}
	if text == "off" {
		return nil
	}
	amount, err := action.ParseAmount(text)
	v.patch.Amount = &amount
	return err
}

// timeValue is a time in RFC 3339, or a duration that is counted from now in one direction.
type timeValue struct {
	at        *time.Time
	direction time.Duration
}

const ahead, ago = 1, -1

func (timeValue) Type() string   { return "TIME" }
func (timeValue) String() string { return "" }

func (v timeValue) Set(text string) (err error) {
	if d, err := workspace.ParseDuration(text); err == nil {
		*v.at = time.Now().Add(v.direction * d).UTC()
		return nil
	}
	if *v.at, err = time.Parse(time.RFC3339, text); err != nil {
		return errors.New("write a duration such as 90m or 7d, or a time such as 2030-01-31T09:00:00Z")
	}
	return nil
}
