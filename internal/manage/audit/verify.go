package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// NotChecked is what verifying a chain without a signed head leaves open.
const NotChecked = "Without a signed head that was kept somewhere else, nothing shows that the last rows were cut off, or that all were rewritten."

// maxVerifying bounds the memory and the work, since each reads every payload.
const maxVerifying = 2

// Verification is the result of checking a trail.
type Verification struct {
	trail.Report
	NotChecked string `json:"not_checked"`
}

// Verify checks every row's hash and link, every payload against its digest, and every action, stored version, person
// and delegation against its rows.
func (s *Service) Verify(ctx context.Context, caller identity.Caller) (Verification, error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err == nil {
		err = view.CheckSeesAll("verifying the trail")
	}
	if err != nil {
		return Verification{}, err
	}
	defer s.verifying.Add(-1)
	if s.verifying.Add(1) > maxVerifying {
		return Verification{}, fault.New(fault.RateLimited, "a node verifies %d trails at once: try again when those have finished", maxVerifying).After(10 * time.Second)
	}
	stored, err := view.Snapshots()
	if err != nil {
		return Verification{}, err
	}
	tables := newTableChecks(stored)
	report, err := verifyChain(view, tables)
	if err != nil || !report.OK {
		return Verification{report, NotChecked}, err
	}
	found, err := checkAgainstTrail(view)
	if found = cmp.Or(found, tables.compare()); found != nil {
		if report.OK, report.Problem = false, found.problem; found.seq != 0 {
			report.BrokenAt = &found.seq
		}
	} else if err == nil {
		report.Problem, err = s.checkSigning(ctx, caller)
		report.OK = report.Problem == ""
	}
	return Verification{report, NotChecked}, err
}

func verifyChain(view *store.Reader, tables *tableChecks) (trail.Report, error) {
	headSeq, headHash, err := view.Head()
	if err != nil {
		return trail.Report{}, err
	}
	var (
		verifier    trail.Verifier
		reachesHead bool
		misfiled    int64
	)
	err = view.WalkTrail(math.MinInt64, math.MaxInt64, func(row store.TrailRow) bool {
		reachesHead = reachesHead || row.Seq == headSeq && hex.EncodeToString(row.Hash) == headHash
		// Stories are found by this column, so a row that is filed elsewhere would be hidden from its action.
		_, rest, _ := bytes.Cut(row.Body, []byte(`,"trace_id":"`))
		if traceID, _, _ := bytes.Cut(rest, []byte(`"`)); misfiled == 0 && string(traceID) != row.TraceID {
			misfiled = row.Seq
		}
		if row.TraceID == "" {
			var told trail.Row
			// One that cannot be read breaks the chain.
			_ = json.Unmarshal(row.Body, &told)
			tables.add(told)
		}
		return verifier.Stored(row.Seq, row.Body, row.Hash)
	})
	switch report := verifier.Report(); {
	case report.OK && !reachesHead:
		return trail.Report{Rows: report.Rows, BrokenAt: new(min(report.Rows+1, headSeq)),
			Problem: fmt.Sprintf("the chain does not reach row %d as the workspace recorded it", headSeq)}, err
	case report.OK && misfiled != 0:
		return trail.Report{Rows: report.Rows, BrokenAt: &misfiled, Problem: fmt.Sprintf("row %d is filed under another trace_id than its own", misfiled)}, err
	default:
		return report, err
	}
}
