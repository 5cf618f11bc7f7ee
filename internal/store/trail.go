package store

import (
	"math"
	"time"

	"github.com/countersign-gate/countersign/internal/paging"
)

// searchWindow bounds how many rows one filtered page looks at, so that a rare filter is as quick as a common one.
const searchWindow = 20_000

// TrailRow is a row as it is stored.
type TrailRow struct {
	Seq  int64
	Hash []byte
	Body []byte
}

// TrailFilter narrows the trail. An empty field matches everything.
type TrailFilter struct {
	TraceID  string    `query:"trace_id"`
	Event    string    `query:"event"`
	Agent    string    `query:"agent"`
	Decision string    `query:"decision" enum:"permit,hold,deny"`
	From     time.Time `query:"from" doc:"Rows at or after this time."`
	To       time.Time `query:"to" doc:"Rows before this time."`
	// Newest puts the newest row first.
	Newest bool `query:"newest_first"`
}

func scanTrailRow(row scanner) (t TrailRow, err error) {
	err = row.Scan(&t.Seq, &t.Hash, &t.Body)
	return t, err
}

// Head returns the place and hash of the last row, as the workspace's own row has them.
func (r *Reader) Head() (seq int64, hash string, err error) {
	h, err := r.header()
	if err != nil {
		return 0, "", err
	}
	return h.headSeq, h.headHash, nil
}

// WalkTrail calls visit for every row in order, up to and including last, until it returns false. It reads in short
// bursts, so that it holds nothing up.
func (r *Reader) WalkTrail(last int64, visit func(TrailRow) bool) error {
	for after := int64(math.MinInt64); ; {
		rows, err := selectAll(r.ctx, r.q, scanTrailRow,
			`SELECT seq, hash, body FROM trail WHERE workspace = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT 2000`, r.Workspace, after, last)
		if err != nil || len(rows) == 0 {
			return err
		}
		for _, row := range rows {
			if !visit(row) {
				return nil
			}
			after = row.Seq
		}
	}
}

// SearchTrail returns a page of the rows that match. A page may be short, even empty, and still have a next.
func (r *Reader) SearchTrail(filter TrailFilter, page paging.Query) (paging.List[TrailRow], error) {
	head, _, err := r.Head()
	if err != nil {
		return paging.List[TrailRow]{}, err
	}
	start, order := int64(0), ` ORDER BY seq LIMIT ?`
	if filter.Newest {
		start, order = head+1, ` ORDER BY seq DESC LIMIT ?`
	}
	position, err := page.Position(start)
	if err != nil {
		return paging.List[TrailRow]{}, err
	}
	position = min(position, head+1)
	window := int64(searchWindow)
	source := `trail`
	var args []any
	if filter.TraceID != "" {
		// OFFSET keeps both planners from trading the action's index for the trail's order.
		source, window, args = `(SELECT * FROM trail WHERE trace_id = ? LIMIT 100000 OFFSET 0) AS story`, head+1, []any{filter.TraceID}
	}
	low, high, edge := position+1, position+window, position+window
	if filter.Newest {
		low, high, edge = position-window, position-1, position-window
	}
	where, filterArgs := filter.where()
	args = append(append(append(args, r.Workspace, low, high), filterArgs...), page.Size()+1)
	rows, err := selectAll(r.ctx, r.q, scanTrailRow, `SELECT seq, hash, body FROM `+source+` WHERE workspace = ? AND seq BETWEEN ? AND ?`+where+order, args...)
	list := paging.Cut(rows, page, func(t TrailRow) int64 { return t.Seq })
	if list.Next == nil && edge > 1 && edge < head {
		list.Next = paging.At(edge)
	}
	return list, err
}

func (f TrailFilter) where() (sql string, args []any) {
	for _, match := range [][2]string{{"event", f.Event}, {"agent", f.Agent}, {"decision", f.Decision}} {
		if match[1] != "" {
			sql, args = sql+" AND "+match[0]+" = ?", append(args, match[1])
		}
	}
	if !f.From.IsZero() {
		sql, args = sql+" AND at >= ?", append(args, micros(f.From))
	}
	if !f.To.IsZero() {
		sql, args = sql+" AND at < ?", append(args, micros(f.To))
	}
	return sql, args
}
