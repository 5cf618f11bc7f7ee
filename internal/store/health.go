package store

import (
	"context"
	"strconv"
	"time"
)

const upsertSetting = `INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value`

func (s *Store) setting(ctx context.Context, name string) (string, error) {
	value, _, err := selectOne(ctx, s.db, scanValue[string], `SELECT value FROM settings WHERE name = ?`, name)
	return value, err
}

func (s *Store) setSetting(ctx context.Context, name, value string) error {
	return s.execAlone(ctx, upsertSetting, name, value)
}

func (s *Store) setOnce(ctx context.Context, name, value string) error {
	return s.execAlone(ctx, `INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT DO NOTHING`, name, value)
}

// execAlone commits one statement that needs no workspace's lock.
func (s *Store) execAlone(ctx context.Context, sql string, args ...any) error {
	tx, err := s.db.begin(ctx, "")
	if err != nil {
		return err
	}
	if err := tx.exec(ctx, sql, args, false); err != nil {
		tx.rollback()
		return err
	}
	return tx.commit(ctx, nil)
}

// Ping reports whether the database works. After a failed commit it tries a write, since a full disk can still be read.
func (s *Store) Ping(ctx context.Context) error {
	if !s.writeFailed.Load() {
		_, err := s.Workspaces(ctx)
		return err
	}
	err := s.setSetting(ctx, "probe", strconv.FormatInt(time.Now().UnixNano(), 10))
	s.writeFailed.Store(err != nil)
	return err
}

// Backlog is how much is waiting, in all workspaces.
type Backlog struct {
	OpenRequests, Queued, Executing, DeadLetter int
	OldestRequest                               time.Time
}

// Backlog counts what is waiting.
func (s *Store) Backlog(ctx context.Context) (Backlog, error) {
	backlog, _, err := selectOne(ctx, s.db, func(row scanner) (b Backlog, err error) {
		err = row.Scan(&b.OpenRequests, asTime{&b.OldestRequest}, &b.Queued, &b.Executing, &b.DeadLetter)
		return b, err
	}, `SELECT (SELECT COUNT(*) FROM requests WHERE settled_at = 0), (SELECT MIN(opened_at) FROM requests WHERE settled_at = 0),
		(SELECT COUNT(*) FROM actions WHERE state = 'queued'), (SELECT COUNT(*) FROM actions WHERE state = 'executing'),
		(SELECT COUNT(*) FROM actions WHERE dead_letter)`)
	return backlog, err
}
