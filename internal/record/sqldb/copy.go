package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// CopySQLite copies a database as it is at one instant, and runs the statement last on the copy. The new file appears
// whole or not at all.
func CopySQLite(ctx context.Context, from, to, last string) error {
	if _, err := os.Stat(from); err != nil {
		return fmt.Errorf("there is no database to copy: %w", err)
	}
	for _, existing := range []string{to, to + "-wal"} {
		if _, err := os.Lstat(existing); err == nil {
			return fmt.Errorf("%s exists, and nothing is overwritten: move it away, or choose another name", existing)
		}
	}
	from, err := createPrivate(from)
	if err != nil {
		return err
	}
	if err := refuseOtherName(from); err != nil {
		return err
	}
	if to, err = filepath.Abs(to); err != nil {
		return err
	}
	removeHiddenCopies(filepath.Dir(to))
	partial, err := os.OpenFile(to+".partial", os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s.partial is from a copy that is under way or was killed: wait for it, or delete it", to)
	} else if err != nil {
		return err
	}
	defer func() { _, _ = partial.Close(), os.Remove(partial.Name()) }()

	// Where a file can be without a name, no payload is in one that has a name until the copy is whole, so a kill leaves
	// nothing. SQLite cannot open such a file, and one that has lost its name cannot get it back: hence two copies.
	unnamed := createUnnamed(filepath.Dir(to))
	if unnamed == nil {
		if err := errors.Join(fillCopy(ctx, from, partial.Name(), last, false), partial.Sync(), partial.Close()); err != nil {
			return err
		}
		return os.Rename(partial.Name(), to)
	}
	defer func() { _ = unnamed.Close() }()
	if err := fillCopy(ctx, from, partial.Name(), last, true); err != nil {
		return err
	}
	_, err = io.Copy(unnamed, partial)
	if err = errors.Join(err, unnamed.Sync()); err != nil {
		return err
	}
	return giveName(unnamed, to)
}

// removeHiddenCopies removes what killed backups of the first release left in a folder.
func removeHiddenCopies(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if hidden, _ := filepath.Match(".countersign-[0-9]*", entry.Name()); hidden {
			if _, err := os.Stat(filepath.Join(folder, entry.Name(), "copy.db")); err == nil {
				_ = os.RemoveAll(filepath.Join(folder, entry.Name()))
			}
		}
	}
}

// fillCopy does what VACUUM INTO does, but opens the empty file first, so that it can be unlinked before it is filled.
func fillCopy(ctx context.Context, from, to, last string, unlink bool) error {
	db, err := sql.Open("sqlite", sqliteDSN(to, "journal_mode(OFF)", "synchronous(OFF)"))
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if unlink {
		if err := os.Remove(to); err != nil {
			return err
		}
	}
	if _, err := conn.ExecContext(ctx, `ATTACH ? AS source; BEGIN; SELECT 1 FROM source.schema_versions, source.trail LIMIT 1`, from); err != nil {
		return fmt.Errorf("%s is not a Countersign database: %w", from, err)
	}
	var script string
	if err := conn.QueryRowContext(ctx, `WITH own AS (SELECT * FROM source.sqlite_master WHERE name NOT LIKE 'sqlite%')
		SELECT group_concat(sql, ';' ORDER BY step) FROM (
			SELECT sql, CASE type WHEN 'table' THEN 1 WHEN 'index' THEN 2 ELSE 4 END AS step FROM own
			UNION ALL SELECT format('INSERT INTO main."%w" SELECT * FROM source."%w"', name, name), 3 FROM own WHERE type = 'table')`).Scan(&script); err != nil {
		return err
	}
	if _, err = conn.ExecContext(ctx, script); err == nil {
		_, err = conn.ExecContext(ctx, last+`; COMMIT`)
	}
	if err != nil {
		return fmt.Errorf("cannot copy %s: %w", from, err)
	}
	return nil
}
