// Package audit lets people search, export, verify and erase from a workspace's trail.
package audit

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// Service reads trails.
type Service struct {
	Store *store.Store
	// Refusal, if set, says why this node cannot sign a workspace's trail.
	Refusal func(workspace string) error

	// verifying counts the trails that are being verified.
	verifying atomic.Int64
	// blocks caches the roots of subtrees, for receipts.
	blocks sync.Map
	// purged says that no erased bytes are in the database's log. It starts false, since a crash can leave some.
	purged atomic.Bool
}

func line(row store.TrailRow) jsontext.Value {
	var hash [32]byte
	copy(hash[:], row.Hash)
	return trail.Line(row.Body, hash)
}

// Search returns a page of rows, each as it is exported.
func (s *Service) Search(ctx context.Context, caller identity.Caller, filter store.TrailFilter, page paging.Query) (paging.List[jsontext.Value], error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return paging.List[jsontext.Value]{}, err
	}
	rows, err := view.SearchTrail(filter, page)
	if err != nil {
		return paging.List[jsontext.Value]{}, err
	}
	size := 0
	for _, row := range rows.Items {
		size += len(row.Body)
	}
	if err := capacity.Load(ctx, size); err != nil {
		return paging.List[jsontext.Value]{}, err
	}
	return paging.Map(rows, func(row store.TrailRow) (jsontext.Value, error) { return line(row), nil })
}
