// Package signer keeps what must outlive a rollback of the database, in a folder beside its key: the heads that it has
// signed, the points that calls have relied on, and erasures. From those it notices a database that has gone back in time.
package signer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/sync/errgroup"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// stalledRounds is how often in a row a node finds the same stale head before it concludes that no other node signs either.
const stalledRounds = 8

var errContradicted = fault.New(fault.Conflict, "the trail in the database is not the one whose head was last signed, so no more are signed: "+
	"find out who changed it or put it back, then run `countersign trail rekey`")

// Signer signs one node's heads, and is its store's [store.ExternalLog].
type Signer struct {
	store   *store.Store
	keyPath string
	key     *key
	folder  folder
	// unrecorded says that the folder had no record of the database at the start, so that a rollback could not be noticed.
	unrecorded bool
	// inUse is held while a server uses the folder.
	inUse *flock.Flock
	// checked holds the origins whose database has been compared with what was signed since this node started.
	checked sync.Map
	// refused holds a refusal for each workspace that this node could not sign when it last tried.
	refused sync.Map
	// marking holds a markFile for each workspace.
	marking sync.Map
	// markFailure is what came of the last try to write a mark.
	markFailure atomic.Pointer[error]
	// seen is where [Signer.RestoreRolledBack] last found each workspace.
	seen map[string]store.Point
}

// refusal is why a node cannot sign, and for how many rounds it has seen the same stale head since.
type refusal struct {
	cause  error
	head   string
	rounds int
}

// Location says where a database and its key are. An empty Key is the default one.
type Location struct{ DB, Key string }

func locate(ctx context.Context, s *store.Store, where Location, restoring bool) (sg *Signer, era string, err error) {
	if era, err = s.Era(ctx); err != nil {
		return nil, "", err
	}
	if where.Key == "" {
		statuses, err := s.Statuses(ctx)
		if err != nil {
			return nil, "", err
		}
		restored := slices.ContainsFunc(statuses, func(w store.Status) bool { return w.Timeline > 0 })
		where.Key = findKey(where.DB, era, restoring || restored)
		// An older copy that lies beside its original is not another database, but that original gone back in time.
		if neighbour, err := newSigner(s, findKey(where.DB, era, true)); err == nil && neighbour.keyPath != where.Key && neighbour.findsLoss(ctx, statuses) {
			return neighbour, era, nil
		}
	}
	sg, err = newSigner(s, where.Key)
	return sg, era, err
}

func newSigner(s *store.Store, keyPath string) (sg *Signer, err error) {
	sg = &Signer{store: s, keyPath: keyPath, folder: folderOf(keyPath), seen: map[string]store.Point{}}
	if sg.key, err = readKey(keyPath); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return sg, err
}

// Open reads the key, or makes it for a database that has had none, and becomes the store's external log. A node without the
// database's key signs nothing, but still serves: verdicts do not depend on it.
func Open(ctx context.Context, s *store.Store, where Location) (*Signer, error) {
	// Read before the era, which another node sets before it makes a workspace.
	workspaces, err := s.Workspaces(ctx)
	if err != nil {
		return nil, err
	}
	sg, era, err := locate(ctx, s, where, false)
	if err != nil {
		return nil, err
	}
	s.SetExternalLog(sg)
	if era != "" {
		sg.unrecorded = !sg.folder.knows(era)
		return sg, sg.dropAbandonedMarks(ctx, era, workspaces)
	}
	hadKey := sg.key != nil
	if sg.key, err = ensureKey(sg.keyPath); err != nil {
		return nil, err
	}
	// Taking the era out of a database that has rows must not earn it a new origin.
	if hadKey && len(workspaces) > 0 {
		return sg, s.BeginFirstEra(ctx, sg.key.firstEra())
	}
	era = sg.key.newEra()
	if err := sg.folder.begin(era); err != nil {
		return nil, fmt.Errorf("%w: give --trail-key a path in a folder that can be written", err)
	}
	return sg, s.BeginFirstEra(ctx, era)
}

// KeyPath is the file of the key.
func (sg *Signer) KeyPath() string { return sg.keyPath }

// Sign brings every trail's signed head up to date, and raises an insight where no node does.
func (sg *Signer) Sign(ctx context.Context) error {
	era, err := sg.store.Era(ctx)
	if err != nil {
		return err
	}
	heads, err := sg.store.SignedHeads(ctx)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(8)
	noKey := sg.loadKey(era)
	for _, head := range heads {
		origin := "countersign/" + head.Workspace + "/" + era
		if _, checked := sg.checked.Load(origin); checked && noKey == nil && !head.Behind(head.Rows, era) && !head.AnnounceDue && !head.Stopped {
			continue
		}
		group.Go(func() error {
			cause := noKey
			if cause == nil {
				cause = sg.publish(ctx, head, origin, era)
			}
			if cause == nil {
				sg.checked.Store(origin, true)
				return nil
			}
			sg.checked.Delete(origin)
			return errors.Join(fmt.Errorf("workspace %s: %w", head.Workspace, cause), sg.refuse(ctx, head, era, cause))
		})
	}
	if failure := sg.markFailure.Load(); failure != nil {
		return errors.Join(group.Wait(), *failure)
	}
	return group.Wait()
}

func (sg *Signer) loadKey(era string) error {
	if sg.key == nil || !sg.key.began(era) {
		// The operator may have put the right key there since.
		if sg.key, _ = readKey(sg.keyPath); sg.key == nil || !sg.key.began(era) {
			return fmt.Errorf("this database's key is not at %s: give --trail-key its path, or copy it from another node, "+
				"or if it is lost, run `countersign trail rekey`", sg.keyPath)
		}
	}
	return nil
}

func (sg *Signer) publish(ctx context.Context, head store.SignedHead, origin, era string) error {
	key, err := sg.key.as(origin)
	if err != nil {
		return err
	}
	latest, err := sg.extend(sg.store.Read(ctx, head.Workspace), key, era)
	if err != nil {
		return err
	}
	sg.refused.Delete(head.Workspace)
	head.Origin, head.Size, head.Text, head.Key = origin, latest.Tree.Size, latest.Head, key.verifierKey
	return sg.store.Write(ctx, head.Workspace, func(tx *store.Tx) error { return tx.PublishHead(head) })
}

// refuse remembers why this node cannot sign, and tells people once it is clear that no node does.
func (sg *Signer) refuse(ctx context.Context, head store.SignedHead, era string, cause error) error {
	now, contradicted := refusal{cause: cause, head: head.Text}, errors.Is(cause, errContradicted)
	if before, _ := sg.refused.Load(head.Workspace); before != nil && before.(refusal).head == head.Text && head.Behind(head.Rows, era) {
		now.rounds = before.(refusal).rounds + 1
	}
	sg.refused.Store(head.Workspace, now)
	stalled := !head.Stopped && now.rounds >= stalledRounds
	if !contradicted && !stalled {
		return nil
	}
	return sg.store.Write(ctx, head.Workspace, func(tx *store.Tx) (err error) {
		if contradicted {
			err = tx.Raise(store.Contradiction())
		}
		if err == nil && stalled {
			err = tx.Raise(store.Insight{Kind: store.SigningStopped, Message: "The trail is no longer being signed: " + cause.Error() + "."})
		}
		return err
	})
}

// Refusal says why this node cannot sign a workspace's trail, if it cannot. A contradiction is a [fault.Conflict].
func (sg *Signer) Refusal(workspace string) error {
	if refused, is := sg.refused.Load(workspace); is {
		return refused.(refusal).cause
	}
	return nil
}

// mayBegin allows the first head of an origin only where any earlier one would be on record. What the database says of
// that cannot allow it, since whoever forks the trail can change that too.
func (sg *Signer) mayBegin(view *store.Reader, origin, era, lineage string) error {
	for _, other := range sg.folder.eras(view.Workspace) {
		// An era that has been left has no head to contradict, so one could go back to it with any trail.
		if state, _, _ := sg.folder.readSigned(view.Workspace, other); laterEra(other, era) && (state.Lineage == lineage || !sg.folder.began(era)) {
			return errContradicted
		}
	}
	head, err := view.SignedHead()
	if err == nil && (head.Origin == origin || !sg.folder.knows(era)) {
		return fmt.Errorf("%s has no record of what was signed, so this node signs nothing: share that folder with the node that has it, "+
			"or put it back, or if it is lost, run `countersign trail rekey`", sg.folder)
	}
	return err
}

// extend signs the rows that have come since the last head, if they go on from it. The new head is on disk before
// anyone sees it.
func (sg *Signer) extend(view *store.Reader, key originKey, era string) (state signed, err error) {
	path := sg.folder.path(view.Workspace, era, "json")
	unlock, err := sg.folder.lock(path)
	if err != nil {
		return state, err
	}
	defer unlock()
	now, err := view.Point()
	if err != nil {
		return state, err
	}
	lineage, err := view.Lineage()
	if err != nil {
		return state, err
	}
	state, found, err := sg.folder.readSigned(view.Workspace, era)
	if err == nil && !found {
		err = sg.mayBegin(view, key.Name(), era, lineage)
	} else if err == nil && state.Timeline != now.Timeline {
		// Later heads of this origin may have been lost, though this record is too old to show it.
		err = errContradicted
	}
	if err != nil {
		return state, err
	}
	before := state
	if err := sg.addRows(view, &state); err != nil || state.Tree.Size == before.Tree.Size && state.Lineage != "" {
		return state, err
	}
	head, err := note.Sign(&note.Note{Text: trail.Head{Origin: key.Name(), Size: state.Tree.Size, Root: state.Tree.Root()}.Text()}, key)
	if err != nil {
		return state, err
	}
	state.Head, state.Lineage, state.Timeline = string(head), lineage, now.Timeline
	text, err := json.Marshal(state)
	if err != nil {
		return state, err
	}
	return state, writeDurably(path, text, os.Rename)
}

// addRows adds the new rows to a tree, and notes their erasures, which a node with another folder may have made.
func (sg *Signer) addRows(view *store.Reader, state *signed) error {
	var erasures []store.Erasure
	before := state.Tree.Size
	verifier, joined := trail.Resume(state.Tree, state.Last), before == 0
	if err := view.WalkTrail(before, math.MaxInt64, func(row store.TrailRow) bool {
		if row.Seq == before {
			joined = string(row.Hash) == string(state.Last[:])
			return joined
		}
		erasures = appendErasure(erasures, row)
		return verifier.Stored(row.Seq, row.Body, row.Hash)
	}); err != nil {
		return err
	}
	if !joined || !verifier.Report().OK {
		return errContradicted
	}
	// The first release signed rows without noting their erasures.
	if state.Lineage == "" {
		if err := view.WalkTrail(1, before, func(row store.TrailRow) bool {
			erasures = appendErasure(erasures, row)
			return true
		}); err != nil {
			return err
		}
	}
	state.Tree, state.Last = verifier.Tree()
	return sg.NoteErasures(view.Workspace, erasures)
}
