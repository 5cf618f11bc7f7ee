package signer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/store"
)

func (f folder) servingPath(era string) string { return f.path(era, "serving") }

// MarkInUse shows a restore that the database is being served, until [Signer.Close].
func (sg *Signer) MarkInUse(ctx context.Context) error {
	era, err := sg.store.Era(ctx)
	if err == nil && sg.folder.knows(era) {
		sg.inUse = flock.New(sg.folder.servingPath(era))
		// A folder that cannot be written is reported by signing.
		_ = sg.inUse.RLock()
	}
	return err
}

// Close undoes [Signer.MarkInUse].
func (sg *Signer) Close() {
	if sg.inUse != nil {
		_ = sg.inUse.Close()
	}
}

func (f folder) inUse(era string) bool {
	lock := flock.New(f.servingPath(era))
	defer func() { _ = lock.Close() }()
	free, err := lock.TryLock()
	return err == nil && !free
}

// fork copies the key and the notes of erasures for a restored database whose original lives on. In one folder, a call
// by the copy would make the original seem to have gone back in time.
func (sg *Signer) fork(location string, statuses []store.Status) (*Signer, error) {
	path := location + ".key"
	if sqldb.IsPostgres(location) {
		path = filepath.Join(filepath.Dir(sg.keyPath), "trail-"+sg.key.newEra()+".key")
	}
	copies := map[string]string{sg.keyPath: path}
	for _, w := range statuses {
		copies[sg.folder.path(w.Workspace, "erased")] = folderOf(path).path(w.Workspace, "erased")
	}
	for from, to := range copies {
		content, err := os.ReadFile(from)
		// A link never replaces a key that is there already.
		if err == nil && to == path {
			err = writeDurably(to, content, os.Link)
		} else if err == nil {
			err = writeDurably(to, content, os.Rename)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return newSigner(sg.store, path)
}
