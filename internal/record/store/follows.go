package store

import (
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// link has an action's row name the one before it, so that a receipt cannot leave that out.
func (tx *AgentTx) link(row *trail.Row) (err error) {
	if row.TraceID == "" {
		return nil
	}
	row.Follows, err = cached(&tx.Reader, &tx.cache.lastRows, row.TraceID, func() (seq int64, err error) {
		if row.Event != "verdict" {
			seq, _, err = selectOne(sqldb.OnlyTable(tx.ctx, "trail"), tx.q, scanValue[int64], `SELECT COALESCE(MAX(seq), 0) FROM trail WHERE trace_id = ?`, row.TraceID)
		}
		return seq, err
	}, "trail")
	return err
}
