package store

import (
	"time"

	"github.com/countersign-gate/countersign/internal/action"
)

// ShadowFinding is what one shadowed rule would have done.
type ShadowFinding struct {
	Rule   string          `json:"rule"`
	Effect action.Decision `json:"effect"`
	// Matched counts the proposals that it matched, and Changed those whose enforced verdict it would have changed.
	Matched int64     `json:"matched"`
	Changed int64     `json:"changed"`
	LastAt  time.Time `json:"last_at"`
	// Examples are the latest trace ids, with changed ones first.
	Examples []string `json:"examples" nullable:"false"`
}

// noteShadows keeps each shadowed objection apart, so that a report need not read the trail.
func (tx *AgentTx) noteShadows(a *Action) error {
	verdict := a.Content.Verdict
	if !verdict.Shadow {
		return nil
	}
	note := func(rule string, effect action.Decision, changed bool) error {
		return tx.exec(`INSERT INTO shadows (workspace, rule, effect, changed, seq, at, id) VALUES (?, ?, ?, ?, ?, ?, ?)`,
			tx.Workspace, rule, string(effect), changed, a.Seq, micros(tx.Now), a.ID)
	}
	for _, m := range verdict.Matched {
		if m.Shadow {
			if err := note(m.Rule, m.Effect, verdict.Enforced != action.Deny && verdict.Enforced != m.Effect); err != nil {
				return err
			}
		}
	}
	if verdict.Decision == action.Permit && verdict.Enforced == action.Hold {
		return note(verdict.Reason, action.Permit, true)
	}
	return nil
}

// Shadows reports on the shadowed rules that have matched since a time, the one that changes most first.
func (r *Reader) Shadows(since time.Time) ([]ShadowFinding, error) {
	findings, err := selectAll(r.ctx, r.q, func(row scanner) (f ShadowFinding, err error) {
		err = row.Scan(&f.Rule, &f.Effect, &f.Matched, &f.Changed, asTime{&f.LastAt})
		return f, err
	}, `SELECT rule, effect, COUNT(*), COUNT(*) FILTER (WHERE changed), MAX(at) FROM shadows
		WHERE workspace = ? AND at >= ? GROUP BY rule, effect ORDER BY 4 DESC, 1, 2`, r.Workspace, micros(since))
	for i := 0; i < len(findings) && err == nil; i++ {
		f := &findings[i]
		f.Examples, err = selectAll(r.ctx, r.q, scanValue[string], `SELECT id FROM shadows
			WHERE workspace = ? AND rule = ? AND effect = ? AND at >= ? ORDER BY changed DESC, seq DESC LIMIT 5`,
			r.Workspace, f.Rule, string(f.Effect), micros(since))
	}
	return findings, err
}
