package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// deployment is what became of a file from the server's command line. version is 0 unless one was stored.
type deployment struct {
	version  int
	kept     []workspace.Path
	conflict string
}

// ApplyAtStart makes the changes that a file from the server's command line has had since it was last given, and its
// workspace if need be. What people have changed meanwhile stays.
func (s *Service) ApplyAtStart(ctx context.Context, file *workspace.File) error {
	if err := s.CanRun(file); err != nil {
		return err
	}
	if err := s.Store.EnsureWorkspace(ctx, file.ID); err != nil {
		return err
	}
	var done deployment
	err := s.Store.Write(ctx, file.ID, func(tx *store.Tx) (err error) {
		if done, err = s.deploy(tx, file); err != nil {
			return err
		}
		if err := tx.ResolveAllBut(store.FileConflict, done.conflict); err != nil || done.conflict == "" {
			return err
		}
		return tx.Raise(store.Insight{Kind: store.FileConflict, Subject: done.conflict, Message: done.conflict})
	})
	switch {
	case err != nil:
	case done.conflict != "":
		s.Log.Warn(done.conflict, "workspace", file.ID)
	case done.kept != nil:
		s.Log.Info("the workspace in force keeps changes that the file lacks", "workspace", file.ID, "kept", listPaths(done.kept))
	case done.version > 1:
		s.Log.Info("workspace file replaced", "workspace", file.ID, "version", done.version)
	}
	return err
}

func (s *Service) deploy(tx *store.Tx, given *workspace.File) (done deployment, err error) {
	if unchanged, err := tx.WasApplied(given); err != nil || unchanged {
		return done, err
	}
	current, err := tx.Policy()
	if fault.Is(err, fault.NotFound) {
		if done.version, err = s.storeAtStart(tx, nil, given); err != nil {
			return done, err
		}
		return done, tx.MarkApplied(given)
	} else if err != nil {
		return done, err
	}
	base, err := tx.AppliedOutline()
	if err != nil {
		return done, err
	}
	merged, kept, err := workspace.Merge(base, current.File, given)
	if conflict, ok := errors.AsType[workspace.Conflict](err); ok {
		why := "it and people have each changed " + listPaths(conflict.Paths)
		if conflict.Paths == nil {
			why = "it does not load together with what people have changed in " + listPaths(kept)
		}
		done.conflict = "The file given to serve --apply is not in force, because " + why + ". The stored version stays. " +
			"Make the file agree with `countersign versions show` and restart, or replace that with `countersign apply --overwrite`."
		return done, nil
	} else if err != nil {
		return done, err
	}
	// A merged text has nothing to add where it means what is stored.
	done.kept = kept
	if !bytes.Equal(merged.Text(), current.Text()) && (kept == nil || merged.Outline().Hash != current.Outline().Hash) {
		if done.version, err = s.storeAtStart(tx, current.File, merged); err != nil {
			return done, err
		}
	}
	return done, tx.MarkApplied(given)
}

func (s *Service) storeAtStart(tx *store.Tx, current, next *workspace.File) (int, error) {
	if err := s.CheckCommands(current, next); err != nil {
		return 0, err
	}
	return tx.StoreVersion(identity.Operator, next)
}

// mostListed is how many parts of a file a message names.
const mostListed = 10

func listPaths(paths []workspace.Path) string {
	var texts []string
	for _, path := range paths {
		texts = append(texts, path.String())
	}
	return listSome(texts, ", ")
}

func listSome(texts []string, separator string) string {
	if more := len(texts) - mostListed; more > 0 {
		texts = append(texts[:mostListed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(texts, separator)
}

// checkUndoesNothing refuses a file that would take back a change which someone else made.
func checkUndoesNothing(view *store.Reader, caller identity.Caller, file *workspace.File) error {
	current, err := view.Policy()
	if err != nil {
		return err
	}
	person, _ := caller.(identity.Person)
	var undone []string
	for _, change := range current.Outline().Changes(file.Outline()) {
		versions, err := view.UndoneBy(change)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(versions, func(v store.Version) bool {
			return v.Author != caller.Actor() && (v.Author != identity.Operator || !person.Operator)
		})
		if i < 0 {
			continue
		}
		verb := "changed"
		if change.After == workspace.Present {
			verb = "removed"
		} else if change.After == "" && i == len(versions)-1 {
			verb = "added"
		}
		undone = append(undone, fmt.Sprintf("%s %s %s in version %d", identity.ActorName(versions[i].Author), verb, change.Path, versions[i].Number))
	}
	if undone == nil {
		return nil
	}
	return fault.New(fault.Conflict, "nothing was applied, because this file would undo what others have done:\n%s", listSome(undone, "\n"))
}
