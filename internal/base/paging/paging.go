// Package paging splits lists into pages, with a cursor.
package paging

import (
	"cmp"
	"strconv"

	"github.com/countersign-gate/countersign/internal/base/fault"
)

// The size of a page.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
	// MaxBytes ends a page early, after its first item.
	MaxBytes = 4 << 20
)

// Query asks for one page. The zero value asks for the first.
type Query struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" doc:"Items a page; 100 by default."`
	Cursor string `query:"cursor" doc:"The last page's next."`
	// Bytes lowers MaxBytes, for a list that shares a page with others.
	Bytes int
}

// List is one page. Next is nil on the last.
type List[T any] struct {
	Items []T     `json:"items" nullable:"false"`
	Next  *string `json:"next"`
}

// Size returns how many items the page holds.
func (q Query) Size() int {
	if q.Limit <= 0 {
		return DefaultLimit
	}
	return min(q.Limit, MaxLimit)
}

// ByteLimit returns how many stored bytes the page holds.
func (q Query) ByteLimit() int { return cmp.Or(q.Bytes, MaxBytes) }

// Position reads the cursor as a position in the trail, and returns start if there is none.
func (q Query) Position(start int64) (int64, error) {
	if q.Cursor == "" {
		return start, nil
	}
	position, err := strconv.ParseInt(q.Cursor, 10, 64)
	if err != nil || position < 0 {
		return 0, fault.New(fault.Invalid, "the cursor is not one that this list gave: pass the last page's next, or none")
	}
	return position, nil
}

// At returns the cursor for a position.
func At(position int64) *string { return new(strconv.FormatInt(position, 10)) }

// Cut makes a page of items that were fetched with one extra.
func Cut[T any](items []T, q Query, position func(T) int64) List[T] {
	if len(items) <= q.Size() {
		return List[T]{Items: items}
	}
	items = items[:q.Size()]
	return List[T]{Items: items, Next: At(position(items[len(items)-1]))}
}

// Of pages a short list that is held whole.
func Of[T any](items []T, q Query) (List[T], error) {
	skip, err := q.Position(0)
	if err != nil {
		return List[T]{}, err
	}
	rest := items[min(skip, int64(len(items))):]
	return Cut(rest, q, func(T) int64 { return skip + int64(q.Size()) }), nil
}

// Map converts each item of a page.
func Map[T, U any](list List[T], convert func(T) (U, error)) (List[U], error) {
	mapped := List[U]{Items: make([]U, len(list.Items)), Next: list.Next}
	for i, item := range list.Items {
		var err error
		if mapped.Items[i], err = convert(item); err != nil {
			return List[U]{}, err
		}
	}
	return mapped, nil
}
