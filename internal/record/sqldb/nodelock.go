package sqldb

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// nodesLock names the advisory lock that running nodes share, and that a restore takes for itself. The number spells "csig".
const nodesLock = `(1668508007, hashtext(current_schema()))`

// registerNode blocks a restore for as long as the connection lasts.
func registerNode(ctx context.Context, conn *pgx.Conn) error {
	var free *bool
	if err := conn.QueryRow(ctx, `SELECT pg_try_advisory_lock_shared`+nodesLock).Scan(&free); err != nil || free == nil || *free {
		return err
	}
	return errors.New("`countersign restore` is working on it: start again when that has finished")
}

func (db *postgres) Alone(ctx context.Context) (bool, error) {
	var nodes int
	err := db.Query(ctx, `SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND granted
		AND (classid::int, objid::int) = `+nodesLock+` AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
		nil, func(row Row) error { return row.Scan(&nodes) })
	return nodes <= 1, err
}

// ExcludeNodes fails if a node is running on a PostgreSQL database, and keeps any from starting until release.
func ExcludeNodes(ctx context.Context, location string) (release func(), err error) {
	config, err := parseURL(location)
	if err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return nil, fmt.Errorf("cannot open the database %s: %w", withoutPassword(location), err)
	}
	release = func() { _ = conn.Close(ctx) }
	// The connection of a node that has just stopped takes a moment to go.
	if _, err = conn.Exec(ctx, `SET lock_timeout = '1s'; SELECT pg_advisory_lock`+nodesLock); err == nil {
		return release, nil
	}
	release()
	if failure, is := errors.AsType[*pgconn.PgError](err); is && failure.Code == lockNotAvailable {
		err = fmt.Errorf("a Countersign server is using %s, so nothing was changed: stop every node first", withoutPassword(location))
	}
	return nil, err
}
