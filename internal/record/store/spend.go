package store

import (
	"math"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/ledger"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// maxDaySpend keeps one day's total far enough below the integer limit that adding any amount cannot overflow.
const maxDaySpend = math.MaxInt64 / 2

// Spent implements [ledger.Source].
func (r *Reader) Spent(account, currency, fromDay string) (action.Amount, error) {
	return cached(r, &r.cache.spent, spendQuery{account, currency, fromDay}, func() (total action.Amount, err error) {
		days, err := selectAll(sqldb.OnlyTable(r.ctx, "spend"), r.q, scanValue[int64],
			`SELECT amount FROM spend WHERE workspace = ? AND account = ? AND currency = ? AND day >= ?`, r.Workspace, account, currency, fromDay)
		for _, amount := range days {
			total = total.Add(action.Amount(amount))
		}
		return total, err
	}, "spend")
}

type spendQuery struct{ account, currency, fromDay string }

// Reserve counts a cost against its accounts, in the place of what the action had reserved before.
func (tx *AgentTx) Reserve(a *Action, reservation ledger.Reservation) error {
	if err := tx.refund(&a.Reservation); err != nil {
		return err
	}
	if a.Reservation = reservation; !reservation.Held {
		return nil
	}
	return tx.addSpend(reservation, int64(reservation.Amount))
}

func (tx *AgentTx) refund(r *ledger.Reservation) error {
	if !r.Held {
		return nil
	}
	r.Held = false
	return tx.addSpend(*r, -int64(r.Amount))
}

// addSpend changes the accounts' totals for the day. A total that has hit the ceiling stays there.
func (tx *AgentTx) addSpend(r ledger.Reservation, amount int64) error {
	for _, account := range r.Accounts {
		if err := tx.insertValues(`INSERT INTO spend (workspace, account, currency, day, amount) VALUES (?, ?, ?, ?, ?)
			ON CONFLICT (workspace, account, currency, day) DO UPDATE SET amount = spend.amount + excluded.amount WHERE spend.amount < ?`,
			tx.Workspace, account, r.Currency, r.Day, amount, int64(maxDaySpend)); err != nil {
			return err
		}
	}
	return nil
}

// ReportUsage adds what an agent says its own run cost, once for each key.
func (tx *AgentTx) ReportUsage(by identity.Agent, d Delegation, key string, usage ledger.Reservation) (replayed bool, err error) {
	report, amount := ledger.Entry{"usage", d.AgentID, key}, usage.Amount.String()
	if earlier, found, err := tx.findEntry(report); err != nil {
		return false, err
	} else if found && earlier != amount {
		return false, fault.New(fault.KeyReused, "this idempotency_key already reported another amount: use a new key")
	} else if found {
		return true, nil
	}
	if err := tx.checkUsageAllowance(d.Agent); err != nil {
		return false, err
	}
	if err := tx.putEntry(report, amount); err != nil {
		return false, err
	}
	if err := tx.addSpend(usage, int64(usage.Amount)); err != nil {
		return false, err
	}
	return false, tx.record(trail.Row{Event: "usage.reported", Actor: by.Actor(), Agent: d.Agent, Delegation: d.ID,
		Details: map[string]string{"amount": amount, "currency": usage.Currency}})
}
