package backtest

import (
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// keptBytes is the largest payload whose action is followed whole. Thousands of larger ones may be open at once.
const keptBytes = 8 << 10

// lighten drops from a large action what only its success needs, and notes the row that has it.
func (r *run) lighten(row store.Past) {
	if row.PayloadBytes() <= keptBytes {
		return
	}
	for _, l := range r.ledgers() {
		if d, open := l.open[row.TraceID]; open && d.leftAt == 0 {
			d.parameters, d.leftAt = nil, row.Seq
			d.facts.Summary, d.facts.To, d.facts.Outside, d.facts.Changes = "", nil, nil, nil
			l.open[row.TraceID] = d
		}
	}
}

// readAgain undoes [run.lighten] for an action that the row brings to success.
func (r *run) readAgain(l *ledger, row store.Past) error {
	d := l.open[row.TraceID]
	if d.leftAt == 0 || !d.succeedsIn(action.State(row.State)) {
		return nil
	}
	defer r.view.MemoryScope()()
	content, err := r.view.ContentAt(d.leftAt)
	if err != nil || content.Parameters == nil {
		return err
	}
	d.parameters, d.facts, d.leftAt = content.Parameters, content.Facts, 0
	if d.candidatesFacts {
		prepared, _ := r.prepare(row, &content)
		if d.facts = prepared.Facts; d.candidatesParameters {
			d.parameters = prepared.Parameters
		}
	}
	l.open[row.TraceID] = d
	return nil
}
