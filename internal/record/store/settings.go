package store

import (
	"context"
	"errors"
	"fmt"
)

const (
	publicURLSetting = "public_url"
	listenURLSetting = "listen_url"
)

// SaveURLs remembers where the server that started last is reached. public is empty unless it was given one.
func (s *Store) SaveURLs(ctx context.Context, public, listening string) error {
	if err := s.setSetting(ctx, publicURLSetting, public); err != nil {
		return err
	}
	return s.setSetting(ctx, listenURLSetting, listening)
}

// PublicURL returns the server's --public-url, if it has one.
func (s *Store) PublicURL(ctx context.Context) (string, error) {
	return s.setting(ctx, publicURLSetting)
}

// ServerURL returns the server's public URL, or else where it listens. It is empty if no server has saved them.
func (s *Store) ServerURL(ctx context.Context) (string, error) {
	if public, err := s.PublicURL(ctx); err != nil || public != "" {
		return public, err
	}
	return s.setting(ctx, listenURLSetting)
}

func (s *Store) setting(ctx context.Context, name string) (string, error) {
	value, _, err := selectOne(ctx, s.db, scanValue[string], `SELECT value FROM settings WHERE name = ?`, name)
	return value, err
}

func (s *Store) setSetting(ctx context.Context, name, value string) error {
	return s.execAlone(ctx, `INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, name, value)
}

func (s *Store) setOnce(ctx context.Context, name, value string) error {
	return s.execAlone(ctx, `INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT DO NOTHING`, name, value)
}

// execAlone commits one statement that needs no workspace's lock.
func (s *Store) execAlone(ctx context.Context, sql string, args ...any) error {
	return s.commitAlone(ctx, statement{sql, args})
}

type statement struct {
	sql  string
	args []any
}

// commitAlone is execAlone for several statements.
func (s *Store) commitAlone(ctx context.Context, statements ...statement) (err error) {
	defer func() {
		if err != nil && !errors.Is(err, context.Canceled) {
			s.health.noteFailure(err, 0)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	tx, err := s.db.Begin(ctx, "")
	if err != nil {
		return err
	}
	for _, next := range statements {
		if err := tx.Exec(ctx, next.sql, next.args, false); err != nil {
			tx.Rollback()
			return err
		}
	}
	return tx.Commit(ctx, nil)
}

// The two gates. A database remembers which made it, so that ungoverned rows never mix with governed ones.
const (
	EngineGate = "engine"
	LocalGate  = "local"

	gateSetting = "gate"
)

// ClaimGate gives a new database its gate, and refuses the other for one that has one. Call it before any write.
func (s *Store) ClaimGate(ctx context.Context, gate string) error {
	if err := s.setOnce(ctx, gateSetting, gate); err != nil {
		return err
	}
	made, err := s.readGate(ctx)
	if err == nil && made != gate {
		return fmt.Errorf("this database was made with --gate %s, and serves no other: give --db a new one", made)
	}
	return err
}

func (s *Store) readGate(ctx context.Context) (string, error) {
	gate, err := s.setting(ctx, gateSetting)
	s.ungoverned = gate == LocalGate
	return gate, err
}

// Ungoverned reports whether the database belongs to the local gate.
func (r *Reader) Ungoverned() bool { return r.store.ungoverned }
