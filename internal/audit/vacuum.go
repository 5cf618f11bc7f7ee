package audit

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
)

// RemainsHeader carries, in the reply to an erasure, what [Service.EraseAndTell] returns.
const RemainsHeader = "Countersign-Remains"

const (
	remainsAlways = "Its rows stay in the trail, as do its cost and keyed hashes of its parameters, recipients and records. " +
		"Backups, exports, receipts and the disk's old blocks keep what they had."
	remainsInLog = "in the write-ahead log, its archives and replicas, for as long as those are kept. "

	afterOverwrite = "Erased, and overwritten in the database's file and its log. " + remainsAlways
	afterDelete    = "Deleted, so no query returns it, but its bytes are still in the files of PostgreSQL's table, " +
		"until the operator rewrites that with `countersign trail erase TRACE_ID --yes --vacuum`. They also stay " + remainsInLog + remainsAlways
	afterVacuum = "Erased, and PostgreSQL's table has been rewritten without it. Its bytes stay " + remainsInLog + remainsAlways
)

// EraseAndTell is [Service.Erase], and says what remains. With vacuum it has PostgreSQL rewrite the table, also for an
// action that was erased earlier.
func (s *Service) EraseAndTell(ctx context.Context, by identity.Person, id string, vacuum bool) (remains string, err error) {
	if vacuum && !by.Operator && !s.Store.DeletesInPlace() {
		return "", fault.New(fault.Forbidden, "every workspace waits while the table is rewritten, so only the operator can vacuum: "+
			"nothing was erased, so erase without it and then ask them")
	}
	switch err := s.Erase(ctx, by, id); {
	case err != nil:
		return "", err
	case s.Store.DeletesInPlace():
		return afterOverwrite, nil
	case !vacuum:
		return afterDelete, nil
	}
	// A large table may take longer than the caller waits, and would then never be rewritten.
	if err := s.Store.Vacuum(context.WithoutCancel(ctx)); err != nil {
		return "", fault.New(fault.Unavailable, "it is deleted, but its bytes are still in the table's files: %v; then vacuum again", err).After(time.Second)
	}
	return afterVacuum, nil
}
