package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// presenceLock names the advisory lock that running nodes share, and that a restore takes for itself. The number spells "csig".
const presenceLock = `(1668508007, hashtext(current_schema()))`

var errBadURL = errors.New("the URL does not parse: write postgres://USER:PASSWORD@HOST:PORT/NAME, with special characters %-escaped")

// showPresence keeps a restore away for as long as the connection lasts.
func showPresence(ctx context.Context, conn *pgx.Conn) error {
	var free *bool
	if err := conn.QueryRow(ctx, `SELECT pg_try_advisory_lock_shared`+presenceLock).Scan(&free); err != nil || free == nil || *free {
		return err
	}
	return errors.New("`countersign restore` is working on it: start again when that has finished")
}

// Alone reports whether no other node is running on the database.
func (s *Store) Alone(ctx context.Context) (bool, error) {
	if s.Exclusive() {
		return true, nil
	}
	nodes, _, err := selectOne(ctx, s.db, scanValue[int], `SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND granted
		AND (classid::int, objid::int) = `+presenceLock+` AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
	return nodes <= 1, err
}

// excludeNodes fails if a node is running on a PostgreSQL database, and keeps any from starting until release.
func excludeNodes(ctx context.Context, location string) (release func(), err error) {
	config, err := pgxpool.ParseConfig(location)
	if err != nil {
		return nil, errBadURL
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = readTimeout
	}
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return nil, fmt.Errorf("cannot open the database %s: %w", withoutPassword(location), err)
	}
	release = func() { _ = conn.Close(ctx) }
	// The connection of a node that has just stopped takes a moment to go.
	if _, err = conn.Exec(ctx, `SET lock_timeout = '1s'; SELECT pg_advisory_lock`+presenceLock); err == nil {
		return release, nil
	}
	release()
	if failure, is := errors.AsType[*pgconn.PgError](err); is && failure.Code == "55P03" {
		err = fmt.Errorf("a Countersign server is using %s, so nothing was changed: stop every node first", withoutPassword(location))
	}
	return nil, err
}
