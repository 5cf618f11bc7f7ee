package signer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/countersign-gate/countersign/internal/record/store"
)

func (f folder) servingPath(era string) string { return f.path(era, "serving") }

// Occupy shows a restore that the database is being served, until [Notary.Leave].
func (n *Notary) Occupy(ctx context.Context) error {
	era, err := n.store.Era(ctx)
	if err == nil && n.folder.knows(era) {
		n.occupied = flock.New(n.folder.servingPath(era))
		// A folder that cannot be written is reported by signing.
		_ = n.occupied.RLock()
	}
	return err
}

// Leave undoes [Notary.Occupy].
func (n *Notary) Leave() {
	if n.occupied != nil {
		_ = n.occupied.Close()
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
func (n *Notary) fork(location string, standings []store.Standing) (*Notary, error) {
	path := location + ".key"
	if store.IsPostgres(location) {
		path = filepath.Join(filepath.Dir(n.keyPath), "trail-"+n.key.newEra()+".key")
	}
	copies := map[string]string{n.keyPath: path}
	for _, w := range standings {
		copies[n.folder.path(w.Workspace, "erased")] = folderOf(path).path(w.Workspace, "erased")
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
	return newNotary(n.store, path)
}
