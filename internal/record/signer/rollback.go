package signer

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/countersign-gate/countersign/internal/record/store"
)

// RestoreRolledBack treats as restored every workspace that lacks a point which is known outside the database, and
// finishes any restore that was cut short. It starts no new origin, or whoever can write the database could get one.
// Calls to it must not overlap.
func (n *Notary) RestoreRolledBack(ctx context.Context) (all []store.Restored, err error) {
	standings, err := n.store.Standings(ctx)
	for _, w := range standings {
		restored, failure := n.restoreIfRolledBack(ctx, w)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("workspace %s: %w", w.Workspace, failure))
		} else if restored != nil {
			all = append(all, *restored)
		}
	}
	return all, err
}

func (n *Notary) restoreIfRolledBack(ctx context.Context, w store.Standing) (*store.Restored, error) {
	seen, known := n.seen[w.Workspace]
	lost, wentBack := n.store.Lost(w.Workspace, w.Timeline)
	if !wentBack && (!known || seen != w.Point) {
		points, err := n.knownPoints(ctx, w, !known)
		if err != nil {
			return nil, err
		}
		if _, err := n.store.Expect(ctx, w.Workspace, append(points, seen)...); err != nil && !errors.Is(err, store.ErrWentBack) {
			return nil, err
		}
		n.seen[w.Workspace] = w.Point
		lost, wentBack = n.store.Lost(w.Workspace, w.Timeline)
	}
	switch {
	case wentBack:
		return n.restore(ctx, w.Workspace, store.Rollback{From: lost.Timeline, Noticed: true})
	case w.Restoring:
		restored, err := n.store.FinishRestore(ctx, w.Workspace, n.folder.erasures(w.Workspace))
		return &restored, err
	}
	return nil, nil
}

// knownPoints returns the points in the folder that a workspace must have passed. Those of other eras and timelines
// are read only at the first look: after it, this node's own memory tells more.
func (n *Notary) knownPoints(ctx context.Context, w store.Standing, first bool) ([]store.Point, error) {
	lineage, err := n.store.Read(ctx, w.Workspace).Lineage()
	if err != nil {
		return nil, err
	}
	era, err := n.store.Era(ctx)
	if err != nil {
		return nil, err
	}
	points, eras := []store.Point{readMark(n.folder.markPath(w.Workspace, lineage, w.Timeline)).Point}, []string{era}
	if first {
		eras = n.folder.eras(w.Workspace)
		for _, m := range n.folder.marks(w.Workspace, lineage) {
			// A restored copy that has called nothing may be a rehearsal, and takes nothing from its original.
			if m.Called {
				points = append(points, m.Point)
			}
		}
	}
	for _, other := range eras {
		// A record that cannot be read stops signing, which is reported.
		state, found, _ := n.folder.readSigned(w.Workspace, other)
		ours := state.Lineage == lineage && state.Timeline == w.Timeline || state.Lineage == "" && laterEra(other, era)
		if found && (other == era || ours && !laterEra(era, other)) {
			points = append(points, store.Point{Timeline: state.Timeline, Seq: state.Tree.Size, Hash: hex.EncodeToString(state.Last[:])})
		}
	}
	return points, nil
}

// findsLoss reports whether some workspace lacks a point that the folder has.
func (n *Notary) findsLoss(ctx context.Context, standings []store.Standing) bool {
	return slices.ContainsFunc(standings, func(w store.Standing) bool {
		points, err := n.knownPoints(ctx, w, true)
		if err == nil {
			_, err = n.store.Expect(ctx, w.Workspace, points...)
		}
		return errors.Is(err, store.ErrWentBack)
	})
}

// dropAbandonedMarks lets an upgrade be tried again. Whoever went back to the first release did so with its restore,
// which began a later era, and knew nothing of the marks that the first try had left.
func (n *Notary) dropAbandonedMarks(ctx context.Context, era string, workspaces []string) error {
	if n.key == nil || !n.key.began(era) || n.folder.began(era) {
		return nil
	}
	for _, workspace := range workspaces {
		lineage, err := n.store.Read(ctx, workspace).Lineage()
		if err != nil {
			return err
		}
		left, current := false, false
		for _, other := range n.folder.eras(workspace) {
			if state, _, _ := n.folder.readSigned(workspace, other); state.Lineage == lineage {
				left, current = true, current || !laterEra(era, other)
			}
		}
		if path := n.folder.markPath(workspace, lineage, 0); left && !current {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// DoubtUnwitnessed keeps a database of which the folder has no record from repeating what it had queued, since it may be
// an old copy. A node that joins others leaves that to them. It returns how many actions went to the dead letter.
func (n *Notary) DoubtUnwitnessed(ctx context.Context, workspaces []string) (doubted int, err error) {
	if !n.blind {
		return 0, nil
	}
	alone, err := n.store.Alone(ctx)
	for i := 0; alone && i < len(workspaces) && err == nil; i++ {
		var count int
		count, err = n.store.DoubtQueued(ctx, workspaces[i])
		doubted += count
	}
	return doubted, err
}

func (n *Notary) restore(ctx context.Context, workspace string, rollback store.Rollback) (*store.Restored, error) {
	lineage, err := n.store.Read(ctx, workspace).Lineage()
	if err != nil {
		return nil, err
	}
	for _, m := range n.folder.marks(workspace, lineage) {
		rollback.Latest = max(rollback.Latest, m.Timeline)
	}
	if err := n.store.BeginRestore(ctx, workspace, rollback); err != nil {
		return nil, err
	}
	restored, err := n.store.FinishRestore(ctx, workspace, n.folder.erasures(workspace))
	return &restored, err
}

// Restoration is what [Restore] did.
type Restoration struct {
	Workspaces []store.Restored
	// KeyPath is the key that it used. Recorded says that the folder beside it knew the database, and so its erasures.
	KeyPath  string
	Recorded bool
	// Forked says that a server was using that key, so that KeyPath is a copy.
	Forked bool
}

// Restore makes every workspace of a database that has gone back in time safe to serve, under a new origin. It makes
// a key only if there is none and newKey is set.
func Restore(ctx context.Context, s *store.Store, where Location, newKey bool) (done Restoration, err error) {
	standings, err := s.Standings(ctx)
	if err != nil {
		return done, err
	} else if len(standings) == 0 {
		return done, errors.New("the database has no workspace: restore its contents first")
	}
	n, era, err := locate(ctx, s, where, true)
	if err != nil {
		return done, err
	}
	done.KeyPath, done.Recorded = n.keyPath, n.folder.knows(era)
	if !newKey && (n.key == nil || !done.Recorded) {
		return done, fmt.Errorf("this database's key is not at %s with its .heads folder, so nothing was restored: give --trail-key the file "+
			"that the server used, beside which its erasures are noted. If either is lost, add --new-key", n.keyPath)
	}
	if where.Key == "" && n.folder.inUse(era) {
		if n, err = n.fork(where.DB, standings); err != nil {
			return done, err
		}
		done.KeyPath, done.Forked = n.keyPath, true
	}
	if n.key, err = ensureKey(n.keyPath); err != nil {
		return done, err
	}
	for _, w := range standings {
		restored, err := n.restore(ctx, w.Workspace, store.Rollback{From: w.Timeline})
		if err != nil {
			return done, err
		}
		done.Workspaces = append(done.Workspaces, *restored)
	}
	return done, n.beginEra(ctx)
}

// Rekey starts a new origin for every trail, and makes the key if there is none. A workspace that has gone back in time
// is restored first.
func Rekey(ctx context.Context, s *store.Store, where Location) (restored []store.Restored, err error) {
	n, _, err := locate(ctx, s, where, false)
	if err != nil {
		return nil, err
	}
	if restored, err = n.RestoreRolledBack(ctx); err != nil {
		return nil, err
	}
	if n.key, err = ensureKey(n.keyPath); err != nil {
		return nil, err
	}
	return restored, n.beginEra(ctx)
}

func (n *Notary) beginEra(ctx context.Context) error {
	era := n.key.newEra()
	if err := n.folder.begin(era); err != nil {
		return err
	}
	return n.store.BeginEra(ctx, era)
}
