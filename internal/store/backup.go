package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/trail"
)

// backupMark is the setting that keeps a backup from being served as it is, which would run its queue a second time.
const backupMark = "backup"

// Backup copies a SQLite database to a new file, as it was at one instant. A server may be running on it.
func Backup(ctx context.Context, location, to string) error {
	if IsPostgres(location) {
		return errors.New("PostgreSQL is backed up with its own tools, such as pg_dump: see docs/operations.md")
	}
	return copySQLite(ctx, location, to, func(scratch string) error {
		db, err := sql.Open("sqlite", sqliteDSN(scratch))
		if err != nil {
			return err
		}
		_, err = db.ExecContext(ctx, upsertSetting, backupMark, "yes")
		return errors.Join(err, db.Close())
	})
}

// Restored says what a restore did to one workspace.
type Restored struct {
	Workspace string `json:"workspace"`
	// Unknown counts the actions that may have run after the backup.
	Unknown int `json:"unknown"`
}

// Restore makes a database safe to serve after it has gone back in time. With a backup it first copies that to
// location, which must be new. Without one it works on the database at location. Its trails no longer go on from
// their last signed heads, which newOrigin sees to.
func Restore(ctx context.Context, backup, location string, options Options, newOrigin func(*Store) error) (restored []Restored, err error) {
	quarantine := func(location string) error {
		s, err := open(ctx, location, options)
		if err != nil {
			return err
		}
		if restored, err = s.quarantine(ctx); err == nil {
			err = newOrigin(s)
		}
		return errors.Join(err, s.Close())
	}
	switch {
	case backup != "" && IsPostgres(location):
		return nil, errors.New("restore PostgreSQL with its own tools, then run this again without a file: see docs/operations.md")
	case backup != "":
		err = copySQLite(ctx, backup, location, quarantine)
	case IsPostgres(location):
		err = quarantine(location)
	default:
		if _, err = os.Stat(location); err == nil {
			err = quarantine(location)
		}
	}
	return restored, err
}

// copySQLite copies a database and lets finish change the copy. The new file appears whole or not at all.
func copySQLite(ctx context.Context, from, to string, finish func(scratch string) error) error {
	if _, err := os.Stat(from); err != nil {
		return fmt.Errorf("there is no database to copy: %w", err)
	}
	for _, existing := range []string{to, to + "-wal"} {
		if _, err := os.Lstat(existing); err == nil {
			return fmt.Errorf("%s exists, and nothing is overwritten: move it away, or choose another name", existing)
		}
	}
	from, err := filepath.Abs(from)
	if err != nil {
		return err
	}
	if to, err = filepath.Abs(to); err != nil {
		return err
	}
	folder, err := os.MkdirTemp(filepath.Dir(to), ".countersign-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	scratch, err := createPrivate(filepath.Join(folder, "copy.db"))
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", sqliteDSN(from))
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	if _, err := db.ExecContext(ctx, `SELECT 1 FROM schema_versions, trail LIMIT 1`); err != nil {
		return fmt.Errorf("%s is not a Countersign database: %w", from, err)
	}
	if _, err := db.ExecContext(ctx, `VACUUM INTO ?`, scratch); err != nil {
		return fmt.Errorf("cannot copy %s: %w", from, err)
	}
	if err := finish(scratch); err != nil {
		return err
	}
	if _, err := os.Stat(scratch + "-wal"); err == nil {
		return errors.New("the copy could not be completed: check that the disk has room")
	}
	file, err := os.OpenFile(scratch, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(scratch, to)
}

func (s *Store) quarantine(ctx context.Context) (restored []Restored, err error) {
	workspaces, err := s.Workspaces(ctx)
	if err != nil {
		return nil, err
	}
	if len(workspaces) == 0 {
		return nil, errors.New("the database has no workspace: restore its contents first")
	}
	for _, workspace := range workspaces {
		if err := s.Write(ctx, workspace, (*Tx).stopAfterRestore); err != nil {
			return nil, err
		}
		unfinished, err := selectAll(ctx, s.db, scanDue, `SELECT workspace, id FROM actions
			WHERE workspace = ? AND (state IN ('held', 'queued', 'executing') OR state = 'failed' AND dead_letter) ORDER BY seq`, workspace)
		if err != nil {
			return nil, err
		}
		for batch := range slices.Chunk(unfinished, maxBatch) {
			if err := s.WriteEach(ctx, batch, (*Tx).doubt); err != nil {
				return nil, err
			}
		}
		restored = append(restored, Restored{workspace, len(unfinished)})
	}
	return restored, s.setSetting(ctx, backupMark, "")
}

func (tx *Tx) stopAfterRestore() error {
	if err := tx.record(trail.Row{Event: "workspace.restored", Actor: identity.Operator}); err != nil {
		return err
	}
	// A session may have been ended, or an invitation used, after the backup.
	if err := tx.exec(`DELETE FROM credentials WHERE workspace = ? AND kind IN (?, ?)`,
		tx.Workspace, string(identity.Session), string(identity.Invite)); err != nil {
		return err
	}
	return tx.pull(identity.Operator, Pull{By: identity.Operator})
}

// doubt marks an action that may have been approved, retried or run after the backup was made.
func (tx *Tx) doubt(a *Action) error {
	a.Uncertain, a.AcceptDuplicate = true, false
	return tx.finishAction(a, action.Unknown, Outcome{Error: &action.Failure{
		Code: action.CodeUnknown, Message: "The database was restored from a backup, and this may have run after the backup was made.",
	}})
}
