package store

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// selectAll reads every row of a query with scan.
func selectAll[T any](ctx context.Context, q sqldb.Querier, scan func(sqldb.Row, *T) error, sql string, args ...any) ([]T, error) {
	for _, arg := range args {
		// No stored text is like this, and PostgreSQL would fail rather than find nothing.
		if text, ok := arg.(string); ok && (strings.ContainsRune(text, 0) || !utf8.ValidString(text)) {
			return nil, nil
		}
	}
	var items []T
	err := q.Query(ctx, sql, args, func(row sqldb.Row) error {
		items = append(items, *new(T))
		return scan(row, &items[len(items)-1])
	})
	return items, err
}

// selectOne reads a query's first row, if it has one.
func selectOne[T any](ctx context.Context, q sqldb.Querier, scan func(sqldb.Row, *T) error, sql string, args ...any) (item T, found bool, err error) {
	items, err := selectAll(ctx, q, scan, sql, args...)
	if err != nil || len(items) == 0 {
		return item, false, err
	}
	return items[0], true, nil
}

// selectOrFail is [selectOne] for a row that must be there. It returns missing if there is none.
func selectOrFail[T any](r *Reader, missing error, scan func(sqldb.Row, *T) error, sql string, args ...any) (T, error) {
	item, found, err := selectOne(r.ctx, r.q, scan, sql, args...)
	if err == nil && !found {
		return item, missing
	}
	return item, err
}

// selectPage runs a query whose last two arguments are the cursor's position, or start for none, and the limit.
func selectPage[T any](r *Reader, page paging.Query, start int64, scan func(sqldb.Row, *T) error, position func(T) int64,
	sql string, args ...any,
) (paging.List[T], error) {
	from, err := page.Position(start)
	if err != nil {
		return paging.List[T]{}, err
	}
	items, err := selectAll(r.ctx, r.q, scan, sql, append(args, from, page.Size()+1)...)
	return paging.Cut(items, page, position), err
}

// scanValue reads a row of one column.
func scanValue[T any](row sqldb.Row, value *T) error { return row.Scan(value) }

// scanJSON reads a row of one JSON column.
func scanJSON[T any](row sqldb.Row, value *T) error { return row.Scan(jsonOf(value)) }

// micros gives a time as it is stored.
func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// asTime scans a stored time. NULL and 0 are the zero time.
type asTime struct{ into *time.Time }

func (s asTime) Scan(src any) error {
	if stored, _ := src.(int64); stored != 0 {
		*s.into = time.UnixMicro(stored).UTC()
	}
	return nil
}

// asJSON scans a JSON column, where NULL and the empty string leave the target as it is. As an argument of a change's
// write it stands for the encoded value.
type asJSON[T any] struct{ into *T }

func (s asJSON[T]) Scan(src any) error {
	switch stored := src.(type) {
	case nil:
		return nil
	case string:
		if stored == "" {
			return nil
		}
		return json.Unmarshal([]byte(stored), s.into)
	default:
		return fmt.Errorf("a JSON column holds a %T", src)
	}
}

func (s asJSON[T]) encoded() (string, error) { return encode(s.into) }

func jsonOf[T any](into *T) asJSON[T] { return asJSON[T]{into} }

var asStored = json.JoinOptions(jsontext.PreserveRawStrings(true), jsontext.AllowInvalidUTF8(true))

// encode writes a value for a JSON column. Raw JSON inside it keeps its bytes, and broken UTF-8 in a service's error
// text is replaced rather than allowed to fail the write.
func encode[T any](value T) (string, error) {
	text, err := json.Marshal(value, asStored)
	return strings.ToValidUTF8(string(text), "\ufffd"), err
}
