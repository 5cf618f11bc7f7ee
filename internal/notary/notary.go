// Package notary signs the heads of trails, off the path of any request. What it has signed is kept beside its key,
// outside the database, and it only ever adds to that.
package notary

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/sync/errgroup"

	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/trail"
)

var errContradicted = errors.New("the trail in the database is not the one whose head was last signed, so no more are signed: " +
	"find out who changed it, or if it was restored or made anew, run `countersign trail rekey`")

// Notary is one node's signer.
type Notary struct {
	store   *store.Store
	keyPath string
	key     *key
	// checked holds the origins whose database has been compared with what was signed since this node started.
	checked sync.Map
	// refused holds the workspaces whose trail contradicted what was signed when they were last compared.
	refused sync.Map
}

// signed is what is kept beside the key for one origin.
type signed struct {
	Head string     `json:"head"`
	Tree trail.Tree `json:"tree"`
	// Last is the hash of the last row in the tree.
	Last [32]byte `json:"last"`
}

// Open reads the key, or makes it for a database that has had none. A node without the database's key signs nothing,
// but still serves: verdicts do not depend on it.
func Open(ctx context.Context, s *store.Store, keyPath string) (*Notary, error) {
	n := &Notary{store: s, keyPath: keyPath}
	era, err := s.Era(ctx)
	if err != nil {
		return nil, err
	}
	if era != "" {
		if n.key, err = readKey(keyPath); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return n, err
	}
	if n.key, err = ensureKey(keyPath); err != nil {
		return nil, err
	}
	return n, s.BeginFirstEra(ctx, n.key.firstEra())
}

// Rekey starts a new origin for every trail, under the key at keyPath, which it makes if there is none.
func Rekey(ctx context.Context, s *store.Store, keyPath string) error {
	k, err := ensureKey(keyPath)
	if err != nil {
		return err
	}
	return s.BeginEra(ctx, k.newEra())
}

// Sign brings every trail's signed head up to date.
func (n *Notary) Sign(ctx context.Context) error {
	era, err := n.store.Era(ctx)
	if err != nil {
		return err
	}
	if n.key == nil || !n.key.began(era) {
		// The operator may have put the right key there since.
		if n.key, _ = readKey(n.keyPath); n.key == nil || !n.key.began(era) {
			return fmt.Errorf("%s is not this database's key: copy it from another node, or if it is lost, run `countersign trail rekey`", n.keyPath)
		}
	}
	heads, err := n.store.SignedHeads(ctx)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, head := range heads {
		origin := "countersign/" + head.Workspace + "/" + era
		if _, checked := n.checked.Load(origin); !checked || head.Origin != origin || head.Size != head.Rows || head.AnnounceDue {
			group.Go(func() error { return n.publish(ctx, head, origin, era) })
		}
	}
	return group.Wait()
}

func (n *Notary) publish(ctx context.Context, head store.SignedHead, origin, era string) error {
	signer, err := n.key.as(origin)
	if err != nil {
		return err
	}
	latest, err := n.extend(n.store.Read(ctx, head.Workspace), signer, era)
	if errors.Is(err, errContradicted) {
		n.checked.Delete(origin)
		n.refused.Store(head.Workspace, true)
		return errors.Join(fmt.Errorf("workspace %s: %w", head.Workspace, err), n.store.Write(ctx, head.Workspace, func(tx *store.Tx) error {
			return tx.Raise(store.Insight{Kind: store.TrailContradicted, Subject: origin,
				Message: "The trail in the database is not the one that this server last signed. It may have been tampered with."})
		}))
	} else if err != nil {
		return err
	}
	n.checked.Store(origin, true)
	n.refused.Delete(head.Workspace)
	head.Origin, head.Size, head.Text, head.Key = origin, latest.Tree.Size, latest.Head, signer.verifierKey
	return n.store.Write(ctx, head.Workspace, func(tx *store.Tx) error { return tx.PublishHead(head) })
}

// Refusal says why this node has stopped signing a workspace's trail, if that is because it was changed.
func (n *Notary) Refusal(workspace string) error {
	if _, refused := n.refused.Load(workspace); refused {
		return errContradicted
	}
	return nil
}

func (n *Notary) statePath(workspace, era string) string {
	return filepath.Join(n.keyPath+".heads", url.PathEscape(workspace)+"."+era)
}

// mayBegin refuses an era that is older than one already signed in. It has no head to contradict, so whoever can write
// to the database could go back to it with any trail.
func (n *Notary) mayBegin(workspace, era string) error {
	folder, name := filepath.Split(n.statePath(workspace, era))
	files, err := os.ReadDir(folder)
	for _, file := range files {
		other, isState := strings.CutSuffix(file.Name(), ".json")
		if isState && strings.HasPrefix(other, filepath.Base(n.statePath(workspace, n.key.firstEra()))) && other > name {
			return errContradicted
		}
	}
	return err
}

// extend signs the rows that have come since the last head, if they go on from it. The new head is on disk before
// anyone sees it. The lock is for nodes that share the folder.
func (n *Notary) extend(view *store.Reader, signer signer, era string) (state signed, err error) {
	path := n.statePath(view.Workspace, era) + ".json"
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return state, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return state, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if text, err := os.ReadFile(path); err == nil {
		if err := json.Unmarshal(text, &state); err != nil {
			return state, fmt.Errorf("%s is damaged: %w", path, err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return state, err
	} else if err := n.mayBegin(view.Workspace, era); err != nil {
		return state, err
	}
	before := state.Tree.Size
	verifier, joined := trail.Resume(state.Tree, state.Last), before == 0
	if err := view.WalkTrail(before, math.MaxInt64, func(row store.TrailRow) bool {
		if row.Seq == before {
			joined = string(row.Hash) == string(state.Last[:])
			return joined
		}
		return verifier.Stored(row.Seq, row.Body, row.Hash)
	}); err != nil {
		return state, err
	}
	if !joined || !verifier.Report().OK {
		return state, errContradicted
	}
	if state.Tree, state.Last = verifier.Tree(); state.Tree.Size == before {
		return state, nil
	}
	head, err := note.Sign(&note.Note{Text: trail.Head{Origin: signer.Name(), Size: state.Tree.Size, Root: state.Tree.Root()}.Text()}, signer)
	if err != nil {
		return state, err
	}
	state.Head = string(head)
	text, err := json.Marshal(state)
	if err != nil {
		return state, err
	}
	return state, writeDurably(path, text, os.Rename)
}

// DefaultKeyPath is beside a SQLite file. For PostgreSQL it is in the user's configuration folder, named for the database.
func DefaultKeyPath(location string) string {
	if !store.IsPostgres(location) {
		return location + ".key"
	}
	name := "trail-" + trail.Digest(store.Identity(location))[:12] + ".key"
	folder, err := os.UserConfigDir()
	if err != nil {
		return name
	}
	return filepath.Join(folder, "countersign", name)
}
