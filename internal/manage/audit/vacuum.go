package audit

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// RemainsHeader carries, in the reply to an erasure, what [Service.Erase] returns.
const RemainsHeader = "Countersign-Remains"

const (
	actionRemains = "Its rows stay in the trail, as do its cost and keyed hashes of its parameters, recipients and records. " +
		"Backups, exports, receipts and the disk's old blocks keep what they had."
	versionRemains = "Its digest stays in the trail. Backups and the disk's old blocks keep what they had."
	remainsInLog   = "in the write-ahead log, its archives and replicas, for as long as those are kept. "

	afterOverwrite = "Erased, and overwritten in the database's file and its log. "
	afterDelete    = "Deleted, so no query returns it, but its bytes are still in the files of PostgreSQL's table, " +
		"until the operator rewrites that with `countersign %s --yes --vacuum`. They also stay " + remainsInLog
	afterVacuum = "Erased, and PostgreSQL's table has been rewritten without it. Its bytes stay " + remainsInLog
)

// Erase deletes a settled action's payloads, and says what remains. With vacuum it has PostgreSQL rewrite the table, also for an
// action that was erased earlier.
func (s *Service) Erase(ctx context.Context, by identity.Person, id string, vacuum bool) (remains string, err error) {
	if vacuum && !by.Operator && !s.Store.DeletesInPlace() {
		return "", fault.New(fault.Forbidden, "every workspace waits while the table is rewritten, so only the operator can vacuum: "+
			"nothing was erased, so erase without it and then ask them")
	}
	if err := s.erase(ctx, by, id); err != nil {
		return "", err
	}
	remains, err = s.clearBytes(ctx, vacuum, "trail erase TRACE_ID")
	return remains + actionRemains, err
}

// clearBytes follows an erasure, and says where its bytes still are. command is the one that erases the same thing.
func (s *Service) clearBytes(ctx context.Context, vacuum bool, command string) (string, error) {
	switch {
	case s.Store.DeletesInPlace():
		return afterOverwrite, nil
	case !vacuum:
		return fmt.Sprintf(afterDelete, command), nil
	}
	// A large table may take longer than the caller waits, and would then never be rewritten.
	if err := s.Store.Vacuum(context.WithoutCancel(ctx)); err != nil {
		return "", fault.New(fault.Unavailable, "it is deleted, but its bytes are still in the table's files: %v; then vacuum again", err).After(time.Second)
	}
	return afterVacuum, nil
}

// EraseVersion deletes the text of an old version of the workspace file for good, and says what remains. vacuum is as
// for [Service.Erase]. Doing so twice is harmless.
func (s *Service) EraseVersion(ctx context.Context, by identity.Person, version int, vacuum bool) (remains string, err error) {
	if !by.Operator {
		return "", fault.New(fault.Forbidden, "only an operator can erase a version")
	}
	err = s.Store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error { return tx.EraseVersion(by.Actor(), version) })
	if err == nil {
		err = s.purgeNow(ctx)
	}
	if err != nil {
		return "", err
	}
	remains, err = s.clearBytes(ctx, vacuum, fmt.Sprint("versions erase ", version))
	if old, _ := s.Store.Read(ctx, by.Workspace).WasUpgraded(); old {
		remains += " Each action from before the upgrade also holds its connector's URL or command as it then was. No reader is shown " +
			"that, but it is in the database until the action is erased."
	}
	return remains + versionRemains, err
}
