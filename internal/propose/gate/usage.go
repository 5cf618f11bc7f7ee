package gate

import (
	"context"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/ledger"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Usage is what an agent says its own run has cost.
type Usage struct {
	Amount         action.Amount `json:"amount"`
	Currency       string        `json:"currency,omitempty" doc:"The workspace's currency, which is the default."`
	IdempotencyKey string        `json:"idempotency_key"`
}

// UsageReceipt confirms a report.
type UsageReceipt struct {
	Cost     action.Money `json:"cost"`
	Replayed bool         `json:"replayed"`
}

// ReportUsage adds to the spend of the agent and its delegation, once for each key. It can only add.
func (g *Gate) ReportUsage(ctx context.Context, agent identity.Agent, usage Usage) (receipt UsageReceipt, err error) {
	if err := fault.CheckLine("idempotency_key", usage.IdempotencyKey, 255); err != nil {
		return receipt, err
	}
	current, err := g.store.Read(ctx, agent.Workspace).Policy()
	if err != nil {
		return receipt, err
	}
	if err := g.rates.take(current, agent, g.store.Now()); err != nil {
		return receipt, err
	}
	err = g.store.WriteWanting(ctx, agent.Workspace, store.Want{For: agent.Name}, func(tx *store.AgentTx) error {
		d, err := liveDelegation(&tx.Reader, agent)
		if err != nil {
			return err
		}
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		if usage.Currency != "" && !strings.EqualFold(usage.Currency, current.Currency) {
			return fault.New(fault.Invalid, "budgets here are in %s, and currencies are never converted: report the cost in %[1]s", current.Currency)
		}
		charge, err := ledger.View{Source: &tx.Reader, File: current.File, Now: tx.Now}.Charge(d.Agent, d.ID, usage.Amount)
		if err != nil {
			return err
		}
		receipt.Cost = action.Money{Amount: usage.Amount, Currency: current.Currency}
		receipt.Replayed, err = tx.ReportUsage(agent, d, usage.IdempotencyKey, charge)
		return err
	})
	return receipt, err
}
