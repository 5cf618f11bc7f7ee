// Package audit lets people search, export and verify a workspace's trail.
package audit

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/trail"
)

// NotChecked is what verifying a chain by itself leaves open.
const NotChecked = "A chain alone cannot show that its last rows were cut off, or that all of it was rewritten."

// Service reads trails.
type Service struct {
	Store *store.Store
}

// Verification is the result of checking a trail.
type Verification struct {
	trail.Report
	NotChecked string `json:"not_checked"`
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
	return paging.Map(rows, func(row store.TrailRow) (jsontext.Value, error) { return line(row), nil })
}

// Export returns a function that writes the whole trail, as it is now, as JSON Lines.
func (s *Service) Export(ctx context.Context, caller identity.Caller) (func(io.Writer) error, error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return nil, err
	}
	head, _, err := view.Head()
	return func(w io.Writer) error {
		out := bufio.NewWriterSize(w, 64<<10)
		if err := view.WalkTrail(head, func(row store.TrailRow) bool {
			_, err := out.Write(append(line(row), '\n'))
			return err == nil
		}); err != nil {
			return err
		}
		return out.Flush()
	}, err
}

// Verify checks every row's hash and link, and that the chain ends where the workspace says it does.
func (s *Service) Verify(ctx context.Context, caller identity.Caller) (Verification, error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return Verification{}, err
	}
	headSeq, headHash, err := view.Head()
	if err != nil {
		return Verification{}, err
	}
	var (
		verifier    trail.Verifier
		reachesHead bool
	)
	err = view.WalkTrail(math.MaxInt64, func(row store.TrailRow) bool {
		reachesHead = reachesHead || row.Seq == headSeq && hex.EncodeToString(row.Hash) == headHash
		return verifier.Stored(row.Seq, row.Body, row.Hash)
	})
	report := verifier.Report()
	if report.OK && !reachesHead {
		report.OK, report.BrokenAt = false, new(min(report.Rows+1, headSeq))
		report.Problem = fmt.Sprintf("the chain does not reach row %d as the workspace recorded it", headSeq)
	}
	return Verification{report, NotChecked}, err
}
