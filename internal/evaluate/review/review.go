// Package review says what a candidate workspace file would change, for `apply --plan` and the Policy page alike.
package review

import (
	"github.com/countersign-gate/countersign/internal/config/plan"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/backtest"
)

// Review is what a person reads before they apply a file.
type Review struct {
	Changes       []plan.Change `json:"changes"`
	NeedsOperator bool          `json:"needs_operator"`
	// Backtest is nil if none could be run.
	Backtest *backtest.Summary `json:"backtest"`
	Warnings []string          `json:"-"`
}

// Build compares a candidate with the file in force. Either may have placeholders for the values that only an operator
// can read. Then only the backtest, which the server runs on the real values, tells whether one of those changes.
func Build(current, candidate *workspace.File, summary *backtest.Summary) (r Review, err error) {
	hidden := current.HasPlaceholders() || candidate.HasPlaceholders()
	if hidden {
		if current, err = current.Redacted(); err == nil {
			candidate, err = candidate.Redacted()
		}
		if err != nil {
			return r, err
		}
	}
	r = Review{Changes: plan.Compare(current, candidate), NeedsOperator: !current.SameOperatorPart(candidate), Backtest: summary}
	if !r.NeedsOperator && summary != nil && summary.NeedsOperator {
		r.NeedsOperator = true
		r.Changes = append(r.Changes, plan.Change{Direction: plan.Other, Text: "A value that only an operator can read is changed."})
	}
	if hidden && summary == nil {
		r.Warnings = append(r.Warnings, "The values that only an operator can read were not compared.")
	}
	if r.NeedsOperator {
		r.Warnings = append(r.Warnings, "It changes the operator's part, so only a signed-in operator or serve --apply can apply it.")
	}
	return r, nil
}
