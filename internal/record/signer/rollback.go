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
func (sg *Signer) RestoreRolledBack(ctx context.Context) (all []store.Restored, err error) {
	statuses, err := sg.store.Statuses(ctx)
	for _, w := range statuses {
		restored, failure := sg.restoreIfRolledBack(ctx, w)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("workspace %s: %w", w.Workspace, failure))
		} else if restored != nil {
			all = append(all, *restored)
		}
	}
	return all, err
}

func (sg *Signer) restoreIfRolledBack(ctx context.Context, w store.Status) (*store.Restored, error) {
	seen, known := sg.seen[w.Workspace]
	lost, wentBack := sg.store.Lost(w.Workspace, w.Timeline)
	if !wentBack && (!known || seen != w.Point) {
		points, err := sg.knownPoints(ctx, w, !known)
		if err != nil {
			return nil, err
		}
		if _, err := sg.store.Expect(ctx, w.Workspace, append(points, seen)...); err != nil && !errors.Is(err, store.ErrWentBack) {
			return nil, err
		}
		sg.seen[w.Workspace] = w.Point
		lost, wentBack = sg.store.Lost(w.Workspace, w.Timeline)
	}
	switch {
	case wentBack:
		return sg.restore(ctx, w.Workspace, store.Rollback{From: lost.Timeline, Noticed: true})
	case w.Restoring:
		restored, err := sg.store.FinishRestore(ctx, w.Workspace, sg.folder.erasures(w.Workspace))
		return &restored, err
	}
	return nil, nil
}

// knownPoints returns the points in the folder that a workspace must have passed. Those of other eras and timelines
// are read only at the first look: after it, this node's own memory tells more.
func (sg *Signer) knownPoints(ctx context.Context, w store.Status, first bool) ([]store.Point, error) {
	lineage, err := sg.store.Read(ctx, w.Workspace).Lineage()
	if err != nil {
		return nil, err
	}
	era, err := sg.store.Era(ctx)
	if err != nil {
		return nil, err
	}
	points, eras := []store.Point{readMark(sg.folder.markPath(w.Workspace, lineage, w.Timeline)).Point}, []string{era}
	if first {
		eras = sg.folder.eras(w.Workspace)
		for _, m := range sg.folder.marks(w.Workspace, lineage) {
			// A restored copy that has called nothing may be a rehearsal, and takes nothing from its original.
			if m.Called {
				points = append(points, m.Point)
			}
		}
	}
	for _, other := range eras {
		// A record that cannot be read stops signing, which is reported.
		state, found, _ := sg.folder.readSigned(w.Workspace, other)
		ours := state.Lineage == lineage && state.Timeline == w.Timeline || state.Lineage == "" && laterEra(other, era)
		if found && (other == era || ours && !laterEra(era, other)) {
			points = append(points, store.Point{Timeline: state.Timeline, Seq: state.Tree.Size, Hash: hex.EncodeToString(state.Last[:])})
		}
	}
	return points, nil
}

// findsLoss reports whether some workspace lacks a point that the folder has.
func (sg *Signer) findsLoss(ctx context.Context, statuses []store.Status) bool {
	return slices.ContainsFunc(statuses, func(w store.Status) bool {
		points, err := sg.knownPoints(ctx, w, true)
		if err == nil {
			_, err = sg.store.Expect(ctx, w.Workspace, points...)
		}
		return errors.Is(err, store.ErrWentBack)
	})
}

// dropAbandonedMarks lets an upgrade be tried again. Whoever went back to the first release did so with its restore,
// which began a later era, and knew nothing of the marks that the first try had left.
func (sg *Signer) dropAbandonedMarks(ctx context.Context, era string, workspaces []string) error {
	if sg.key == nil || !sg.key.began(era) || sg.folder.began(era) {
		return nil
	}
	for _, workspace := range workspaces {
		lineage, err := sg.store.Read(ctx, workspace).Lineage()
		if err != nil {
			return err
		}
		left, current := false, false
		for _, other := range sg.folder.eras(workspace) {
			if state, _, _ := sg.folder.readSigned(workspace, other); state.Lineage == lineage {
				left, current = true, current || !laterEra(era, other)
			}
		}
		if path := sg.folder.markPath(workspace, lineage, 0); left && !current {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// StopQueuedIfUnrecorded keeps a database of which the folder has no record from repeating what it had queued, since it may be
// an old copy. A node that joins others leaves that to them. It returns how many actions went to the dead letter.
func (sg *Signer) StopQueuedIfUnrecorded(ctx context.Context, workspaces []string) (stopped int, err error) {
	if !sg.unrecorded {
		return 0, nil
	}
	alone, err := sg.store.Alone(ctx)
	for i := 0; alone && i < len(workspaces) && err == nil; i++ {
		var count int
		count, err = sg.store.MarkQueuedUnknown(ctx, workspaces[i])
		stopped += count
	}
	return stopped, err
}

func (sg *Signer) restore(ctx context.Context, workspace string, rollback store.Rollback) (*store.Restored, error) {
	lineage, err := sg.store.Read(ctx, workspace).Lineage()
	if err != nil {
		return nil, err
	}
	for _, m := range sg.folder.marks(workspace, lineage) {
		rollback.Latest = max(rollback.Latest, m.Timeline)
	}
	if err := sg.store.BeginRestore(ctx, workspace, rollback); err != nil {
		return nil, err
	}
	restored, err := sg.store.FinishRestore(ctx, workspace, sg.folder.erasures(workspace))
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
	statuses, err := s.Statuses(ctx)
	if err != nil {
		return done, err
	} else if len(statuses) == 0 {
		return done, errors.New("the database has no workspace: restore its contents first")
	}
	sg, era, err := locate(ctx, s, where, true)
	if err != nil {
		return done, err
	}
	done.KeyPath, done.Recorded = sg.keyPath, sg.folder.knows(era)
	if !newKey && (sg.key == nil || !done.Recorded) {
		return done, fmt.Errorf("this database's key is not at %s with its .heads folder, so nothing was restored: give --trail-key the file "+
			"that the server used, beside which its erasures are noted. If either is lost, add --new-key", sg.keyPath)
	}
	if where.Key == "" && sg.folder.inUse(era) {
		if sg, err = sg.fork(where.DB, statuses); err != nil {
			return done, err
		}
		done.KeyPath, done.Forked = sg.keyPath, true
	}
	if sg.key, err = ensureKey(sg.keyPath); err != nil {
		return done, err
	}
	for _, w := range statuses {
		restored, err := sg.restore(ctx, w.Workspace, store.Rollback{From: w.Timeline})
		if err != nil {
			return done, err
		}
		done.Workspaces = append(done.Workspaces, *restored)
	}
	return done, sg.beginEra(ctx)
}

// Rekey starts a new origin for every trail, and makes the key if there is none. A workspace that has gone back in time
// is restored first.
func Rekey(ctx context.Context, s *store.Store, where Location) (restored []store.Restored, err error) {
	sg, _, err := locate(ctx, s, where, false)
	if err != nil {
		return nil, err
	}
	if restored, err = sg.RestoreRolledBack(ctx); err != nil {
		return nil, err
	}
	if sg.key, err = ensureKey(sg.keyPath); err != nil {
		return nil, err
	}
	return restored, sg.beginEra(ctx)
}

func (sg *Signer) beginEra(ctx context.Context) error {
	era := sg.key.newEra()
	if err := sg.folder.begin(era); err != nil {
		return err
	}
	return sg.store.BeginEra(ctx, era)
}
