package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// NoteUnsafe raises the insights for what an upgrade has found unsafe in the file in force.
func (s *Store) NoteUnsafe(ctx context.Context, id string) error {
	return s.Write(ctx, id, func(tx *Tx) error {
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		return tx.noteUnsafe(current.File)
	})
}

// noteUnsafe keeps one insight for each section that holds something unsafe.
func (tx *Tx) noteUnsafe(file *workspace.File) error {
	const mostNamed = 5
	bySection := map[string][]workspace.Unsafe{}
	for _, u := range file.Unsafe {
		bySection[u.Section] = append(bySection[u.Section], u)
	}
	err := tx.ResolveAllBut(FileUnsafe, slices.Collect(maps.Keys(bySection))...)
	for _, first := range file.Unsafe {
		all := bySection[first.Section]
		if err != nil || all[0] != first {
			continue
		}
		message := fmt.Sprintf("The workspace file's %s section holds what a new file may not, and cannot be changed until that is corrected.", first.Section)
		for _, u := range all[:min(len(all), mostNamed)] {
			message += fmt.Sprintf(" Line %d: %s (%s).", u.Line, u.Message, u.Hint)
		}
		if len(all) > mostNamed {
			message += " `countersign check` lists the rest."
		}
		err = tx.raise(Insight{Kind: FileUnsafe, Subject: first.Section, Message: message})
	}
	return err
}
