package store

import (
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// searchWindow bounds how many rows one filtered page looks at, so that a rare filter is as quick as a common one.
const searchWindow = 20_000

// TrailRow is a row as it is stored.
type TrailRow struct {
	Seq  int64
	Hash []byte
	Body []byte
	// TraceID is the column that it is filed under.
	TraceID string
}

// TrailFilter narrows the trail. An empty field matches everything.
type TrailFilter struct {
	TraceID  string    `query:"trace_id"`
	Event    string    `query:"event"`
	Agent    string    `query:"agent"`
	Decision string    `query:"decision" enum:"permit,hold,deny"`
	Enforced string    `query:"enforced" enum:"permit,hold,deny" doc:"Agents' proposals with this enforced verdict: no lookups, edits or renewals."`
	From     time.Time `query:"from" doc:"Rows at or after this time."`
	To       time.Time `query:"to" doc:"Rows before this time."`
	// Newest puts the newest row first.
	Newest bool `query:"newest_first"`
	// NoLookups leaves out the verdicts on the gateway's own reads.
	NoLookups bool
}

func scanTrailRow(row sqldb.Row, t *TrailRow) error {
	return row.Scan(&t.Seq, &t.Hash, &t.Body, &t.TraceID)
}

// Head returns the place and hash of the last row, as the workspace's own row has them.
func (r *Reader) Head() (seq int64, hash string, err error) {
	p, err := r.Point()
	return p.Seq, p.Hash, err
}

// WalkTrail calls visit for every row in reach from first to last, in order, until it returns false. It reads in short
// bursts, so that it holds nothing up.
func (r *Reader) WalkTrail(first, last int64, visit func(TrailRow) bool) error {
	for next := first; ; {
		rows, err := selectAll(r.long(), r.q, scanTrailRow,
			`SELECT seq, hash, body, trace_id FROM trail WHERE `+r.only(r.rowInReach())+`workspace = ? AND seq BETWEEN ? AND ? ORDER BY seq LIMIT 2000`,
			r.Workspace, next, last)
		if err != nil || len(rows) == 0 {
			return err
		}
		for _, row := range rows {
			if !visit(row) || row.Seq == last {
				return nil
			}
			next = row.Seq + 1
		}
	}
}

// Span returns the first row at or after from, and the last before to. A zero time leaves that end open.
func (r *Reader) Span(from, to time.Time) (first, last int64, err error) {
	if last, _, err = r.Head(); err == nil && !to.IsZero() {
		last, _, err = selectOne(r.long(), r.q, scanValue[int64], `SELECT seq FROM trail WHERE workspace = ? AND at < ? ORDER BY seq DESC LIMIT 1`, r.Workspace, micros(to))
	}
	if err != nil || from.IsZero() {
		return 1, last, err
	}
	first, found, err := selectOne(r.long(), r.q, scanValue[int64], `SELECT seq FROM trail WHERE workspace = ? AND at >= ? ORDER BY seq LIMIT 1`, r.Workspace, micros(from))
	if !found {
		first = last + 1
	}
	return first, last, err
}

// SearchTrail returns a page of the rows that match. A page may be short, even empty, and still have a next.
func (r *Reader) SearchTrail(filter TrailFilter, page paging.Query) (paging.List[TrailRow], error) {
	if filter.Enforced != "" && !slices.Contains(action.Decisions(), action.Decision(filter.Enforced)) {
		return paging.List[TrailRow]{}, fault.New(fault.Invalid, "a verdict is permit, hold or deny")
	}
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
		source, window, args = `(SELECT * FROM trail WHERE trace_id = ? LIMIT 100000 OFFSET 0) AS trail`, head+1, []any{filter.TraceID}
	}
	low, high, edge := position+1, position+window, position+window
	if filter.Newest {
		low, high, edge = position-window, position-1, position-window
	}
	where, filterArgs := filter.where()
	args = append(append(append(args, r.Workspace, low, high), filterArgs...), page.Size()+1)
	rows, err := selectAll(r.long(), r.q, scanTrailRow,
		`SELECT seq, hash, body, trace_id FROM `+source+` WHERE `+r.only(r.rowInReach())+`workspace = ? AND seq BETWEEN ? AND ?`+where+order, args...)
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
	// No column holds these, and a row cannot be given one. A body is canonical JSON, in which a quote inside a value is
	// escaped, so only the member itself can match.
	if f.Enforced != "" {
		sql, args = sql+` AND event = 'verdict' AND body LIKE ?`, append(args, `%"enforced":"`+f.Enforced+`"%`)
	}
	if f.Enforced != "" || f.NoLookups {
		sql, args = sql+` AND (event <> 'verdict' OR body NOT LIKE ?)`, append(args, `%"actor":"`+identity.Gateway+`"%`)
	}
	if !f.From.IsZero() {
		sql, args = sql+" AND at >= ?", append(args, micros(f.From))
	}
	if !f.To.IsZero() {
		sql, args = sql+" AND at < ?", append(args, micros(f.To))
	}
	return sql, args
}
