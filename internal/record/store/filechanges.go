package store

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// WasApplied reports whether file is the one that the server's command line last gave.
func (r *Reader) WasApplied(file *workspace.File) (bool, error) {
	h, err := r.header()
	return err == nil && h.appliedDigest == fileDigest(file), err
}

// AppliedOutline returns the outline of the file that the server's command line last gave. It is empty if there was none.
func (r *Reader) AppliedOutline() (workspace.Outline, error) {
	outline, _, err := selectOne(r.ctx, r.q, scanJSON[workspace.Outline], `SELECT applied_outline FROM workspaces WHERE id = ?`, r.Workspace)
	return outline, err
}

// IsAppliedPlace reports whether a [workspace.File.Place] is where the server's command line last took its file from.
func (r *Reader) IsAppliedPlace(place string) (bool, error) {
	stored, _, err := selectOne(r.ctx, r.q, scanValue[string], `SELECT applied_place FROM workspaces WHERE id = ?`, r.Workspace)
	return place != "" && place == stored, err
}

// LastVersionBy returns the newest version that an actor stored, or 0.
func (r *Reader) LastVersionBy(actor string) (int, error) {
	version, _, err := selectOne(r.ctx, r.q, scanValue[int],
		`SELECT version FROM versions WHERE workspace = ? AND author = ? ORDER BY version DESC LIMIT 1`, r.Workspace, actor)
	return version, err
}

// MarkApplied remembers file as the one that the server's command line last gave.
func (tx *Tx) MarkApplied(file *workspace.File) error {
	return tx.update(`UPDATE workspaces SET applied_digest = ?, applied_outline = ?, applied_place = ? WHERE id = ?`,
		fileDigest(file), jsonOf(new(file.Outline())), file.Place, tx.Workspace)
}

// changeKeys is how file_changes knows a part of the file, with one of its values.
type changeKeys struct{ entry, part, value []byte }

func (r *Reader) changeKeys(path workspace.Path, value string) (keys changeKeys, err error) {
	var problems [3]error
	keys.entry, problems[0] = r.keyed(slices.Concat([]string{"entry"}, path[:min(len(path), 2)])...)
	keys.part, problems[1] = r.keyed(slices.Concat([]string{"part"}, path)...)
	keys.value, problems[2] = r.keyed(slices.Concat([]string{"value", value}, path)...)
	return keys, cmp.Or(problems[:]...)
}

// changeRows returns the rows of file_changes for a version. The first version changes nothing.
func (r *Reader) changeRows(version int, before, after *workspace.File) (rows [][]any, err error) {
	if before == nil {
		return nil, nil
	}
	for _, change := range before.Outline().Changes(after.Outline()) {
		keys, err := r.changeKeys(change.Path, change.Before)
		if err != nil {
			return nil, err
		}
		rows = append(rows, []any{r.Workspace, version, keys.entry, keys.part, keys.value})
	}
	return rows, nil
}

// UndoneBy returns the versions whose work a change would undo, newest first: those since the part last had the state
// that the change gives it, or else those after the last version that its maker is known to have seen.
func (r *Reader) UndoneBy(change workspace.Change, seen int) ([]Version, error) {
	keys, err := r.changeKeys(change.Path, change.After)
	if err != nil {
		return nil, err
	}
	type changed struct {
		Version
		part, was []byte
	}
	history, err := selectAll(r.ctx, r.q, func(row sqldb.Row, c *changed) error {
		return row.Scan(&c.Number, asTime{&c.At}, &c.Author, &c.part, &c.was)
	}, `SELECT v.version, v.at, v.author, c.part, c.was FROM file_changes c JOIN versions v ON v.workspace = c.workspace AND v.version = c.version
		WHERE c.workspace = ? AND c.entry = ? ORDER BY c.version DESC`, r.Workspace, keys.entry)
	var undone []Version
	for _, c := range history {
		// Removing a whole entry also undoes each later change within it.
		if bytes.Equal(c.part, keys.part) || len(change.Path) == 2 {
			undone = append(undone, c.Version)
		}
		if bytes.Equal(c.was, keys.value) {
			return slices.Compact(undone), nil
		}
	}
	return slices.DeleteFunc(slices.Compact(undone), func(v Version) bool { return v.Number <= seen }), err
}
