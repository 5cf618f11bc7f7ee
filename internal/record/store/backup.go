package store

import (
	"context"
	"errors"
	"os"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// backupMark is the setting that keeps a backup from being served as it is, which would run its queue a second time.
const backupMark = "backup"

// Backup copies a SQLite database to a new file, as it was at one instant. A server may be running on it.
func Backup(ctx context.Context, location, to string) error {
	if sqldb.IsPostgres(location) {
		return errors.New("PostgreSQL is backed up with its own tools, such as pg_dump: see docs/operations.md")
	}
	return copySQLite(ctx, location, to)
}

// OpenToRestore lets restore work on a database that no server is using. With a backup it first copies that to
// location, which must be new, and removes the copy if restore fails.
func OpenToRestore(ctx context.Context, backup, location string, options Options, restore func(*Store) error) (err error) {
	switch {
	case backup != "" && sqldb.IsPostgres(location):
		return errors.New("restore PostgreSQL with its own tools, then run this again without a file: see docs/operations.md")
	case backup != "":
		if err := copySQLite(ctx, backup, location); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				_, _ = os.Remove(location), os.Remove(location+".lock")
			}
		}()
	case sqldb.IsPostgres(location):
		release, err := sqldb.ExcludeNodes(ctx, location)
		if err != nil {
			return err
		}
		defer release()
		options.Alongside = true
	default:
		if _, err := os.Stat(location); err != nil {
			return err
		}
	}
	s, err := open(ctx, location, options)
	if err != nil {
		return err
	}
	if err = restore(s); err == nil {
		err = s.setSetting(ctx, backupMark, "")
	}
	return errors.Join(err, s.Close())
}

// copySQLite makes a copy that is marked as a backup.
func copySQLite(ctx context.Context, from, to string) error {
	return sqldb.CopySQLite(ctx, from, to, `INSERT INTO settings (name, value) VALUES ('`+backupMark+`', 'yes') ON CONFLICT DO UPDATE SET value = 'yes'`)
}
