package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// Work is what is done under a workspace's lock. A statement that writes counts as one row, unless it lists more.
type Work struct {
	Statements int
	// Rows and Bytes count what is read and what is written.
	Rows, Bytes int
}

var (
	// changeBudget is the work at which a change fails. Whatever could reach it must go in steps, or in sets.
	changeBudget = Work{Statements: 4000, Rows: 50_000, Bytes: 128 << 20}
	// stepWork is the work at which a loop leaves the rest to its next transaction.
	stepWork = Work{Statements: 1000, Rows: 5000, Bytes: 1 << 20}
)

func (w Work) plus(more Work) Work {
	return Work{w.Statements + more.Statements, w.Rows + more.Rows, w.Bytes + more.Bytes}
}

func (w Work) reaches(limit Work) bool {
	return w.Statements >= limit.Statements || w.Rows >= limit.Rows || w.Bytes >= limit.Bytes
}

// StepIsFull reports whether the change has done as much as one transaction should. A loop over rows asks it after
// each, and leaves the rest to another change.
func (tx *AgentTx) StepIsFull() bool {
	return tx.meter.change.plus(Work{Bytes: tx.large.bytes}).reaches(stepWork)
}

// HasWrittenEnough is [AgentTx.StepIsFull] for a loop over actions that have all been read already.
func (tx *AgentTx) HasWrittenEnough() bool { return tx.meter.change.reaches(stepWork) }

// meter is a transaction that counts its work, and fails a change that passes its budget.
type meter struct {
	sqldb.Tx
	total, change, budget Work
	// running is false between changes, and over is kept so that a change cannot ignore it.
	running bool
	over    error

	// These serve every query in turn, so that counting allocates nothing.
	row     sqldb.Row
	columns []countedColumn
	targets []any
}

func (m *meter) start() { m.change, m.budget, m.running, m.over = Work{}, changeBudget, true, nil }

func (m *meter) stop() (Work, error) {
	over := m.over
	m.running, m.over = false, nil
	return m.change, over
}

// allow adds to the change's budget. It is for work in proportion to an input that has a limit of its own.
func (m *meter) allow(more Work) {
	if m != nil {
		m.budget = m.budget.plus(more)
	}
}

func (m *meter) count(work Work) error {
	m.total, m.change = m.total.plus(work), m.change.plus(work)
	if m.running && m.over == nil && m.change.reaches(m.budget) {
		m.over = fmt.Errorf("a change has done too much under its workspace's lock: %+v, where its budget is %+v", m.change, m.budget)
	}
	return m.over
}

// beforeWrite encodes the arguments that come from [jsonOf], in place, and counts the write.
func (m *meter) beforeWrite(args []any) (err error) {
	for i, arg := range args {
		if value, isJSON := arg.(interface{ encoded() (string, error) }); isJSON {
			if args[i], err = value.encoded(); err != nil {
				return err
			}
		}
	}
	return m.count(Work{1, 1, sizeOf(args...)})
}

func (m *meter) Exec(ctx context.Context, sql string, args []any, mustChange bool) error {
	if err := m.beforeWrite(args); err != nil {
		return err
	}
	return m.Tx.Exec(ctx, sql, args, mustChange)
}

func (m *meter) Insert(ctx context.Context, sql string, args []any) error {
	if err := m.beforeWrite(args); err != nil {
		return err
	}
	return m.Tx.Insert(ctx, sql, args)
}

func (m *meter) Query(ctx context.Context, sql string, args []any, each func(sqldb.Row) error) error {
	if err := m.count(Work{Statements: 1}); err != nil {
		return err
	}
	return m.Tx.Query(ctx, sql, args, func(row sqldb.Row) error {
		m.row = row
		return each(m)
	})
}

// Scan reads the current row, and counts it.
func (m *meter) Scan(dest ...any) error {
	if len(m.columns) < len(dest) {
		m.columns = make([]countedColumn, len(dest))
	}
	m.targets = append(m.targets[:0], dest...)
	for i, target := range dest {
		m.columns[i] = countedColumn{}
		if decoder, ok := target.(sql.Scanner); ok {
			m.columns[i].Scanner, m.targets[i] = decoder, &m.columns[i]
		}
	}
	if err := m.row.Scan(m.targets...); err != nil {
		return err
	}
	bytes := sizeOf(dest...)
	for _, column := range m.columns[:len(dest)] {
		bytes += column.bytes
	}
	return m.count(Work{Rows: 1, Bytes: bytes})
}

// countedColumn notes the size of a column that is decoded as it is read.
type countedColumn struct {
	sql.Scanner
	bytes int
}

func (c *countedColumn) Scan(src any) error {
	c.bytes = sizeOf(src)
	return c.Scanner.Scan(src)
}

// sizeOf counts the text and the bytes among values.
func sizeOf(values ...any) (bytes int) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			bytes += len(value)
		case []byte:
			bytes += len(value)
		case *string:
			if value != nil {
				bytes += len(*value)
			}
		case *[]byte:
			bytes += len(*value)
		}
	}
	return bytes
}
