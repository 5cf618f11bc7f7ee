package store

import (
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// EraseVersion deletes the text of a version that is no longer in force, and leaves its source empty. Its
// workspace.applied row keeps the digest. Doing so twice is harmless. Follow it with [Store.Purge].
func (tx *Tx) EraseVersion(actor string, version int) error {
	h, err := tx.header()
	if err != nil {
		return err
	} else if version == h.version {
		return fault.New(fault.Conflict, "version %d is in force: apply a file without what must go, then erase this one", version)
	}
	source, err := tx.storedSource(version)
	if err != nil || len(source) == 0 {
		return err
	}
	// SQLite shrinks the row where it lies and zeroes what it frees. A DELETE could leave copies of its neighbours.
	if err := tx.update(`UPDATE versions SET source = ? WHERE workspace = ? AND version = ?`, []byte{}, tx.Workspace, version); err != nil {
		return err
	}
	return tx.record(trail.Row{Event: "workspace.version_erased", Actor: actor, Version: version, Digest: trail.Digest(string(source))})
}
