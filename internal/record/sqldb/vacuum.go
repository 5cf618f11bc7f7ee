package sqldb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// vacuumTimeout is how long a vacuum waits for older transactions, looking every vacuumPoll.
	vacuumTimeout = 10 * time.Second
	vacuumPoll    = 50 * time.Millisecond
	// A vacuum that waits for its lock holds up all who come after it, so it soon gives up.
	vacuumSettings   = `SET lock_timeout = '1s'; SET statement_timeout = 0`
	lockNotAvailable = "55P03"
)

// olderReader finds what could still see rows that were deleted before the transaction $1. A rewrite would copy them.
const olderReader = `SELECT what FROM (
	SELECT 'the transaction of process ' || pid, backend_xid FROM pg_stat_activity
	UNION ALL SELECT 'the transaction of process ' || pid, backend_xmin FROM pg_stat_activity
		WHERE pid <> pg_backend_pid() AND usesysid IS NOT NULL AND (datname IS NULL OR datname = current_database())
	UNION ALL SELECT 'the replication slot ' || slot_name, xmin FROM pg_replication_slots
	UNION ALL SELECT 'the prepared transaction ' || gid, transaction FROM pg_prepared_xacts
	) AS readers (what, since) WHERE age(since) > age($1::text::xid) LIMIT 1`

// Vacuum has PostgreSQL rewrite the tables without their deleted rows. Every workspace
// waits while it does. It returns nil only if no row that was deleted before the call has been copied.
func (db *postgres) Vacuum(ctx context.Context, tables ...string) error {
	conn, err := pgx.ConnectConfig(ctx, db.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, vacuumSettings); err != nil {
		return err
	}
	// All that has been deleted so far was deleted by transactions before this one.
	var mark string
	if err := conn.QueryRow(ctx, `SELECT (txid_current() % 4294967296)::text`).Scan(&mark); err != nil {
		return err
	}
	if err := awaitOlderReaders(ctx, conn, mark); err != nil {
		return err
	}
	for _, table := range tables {
		if err := rewrite(ctx, conn, table, mark); err != nil {
			return err
		}
	}
	return nil
}

func awaitOlderReaders(ctx context.Context, conn *pgx.Conn, mark string) error {
	for deadline := time.Now().Add(vacuumTimeout); ; {
		var what string
		switch err := conn.QueryRow(ctx, olderReader, mark).Scan(&what); {
		case errors.Is(err, pgx.ErrNoRows):
			return nil
		case err != nil:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("%s is older than the erasure, so PostgreSQL would keep the rows for it: let it end", what)
		}
		select {
		case <-time.After(vacuumPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func rewrite(ctx context.Context, conn *pgx.Conn, table, mark string) error {
	_, err := conn.Exec(ctx, `VACUUM FULL `+table)
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == lockNotAvailable {
		return fmt.Errorf("a long query, such as a backup, has the table %s in use: let it end", table)
	} else if err != nil {
		return fmt.Errorf("PostgreSQL could not rewrite the table %s: %w", table, err)
	}
	// A rewrite leaves in relfrozenxid the transaction before which it dropped all deleted rows. It reports no error
	// where it keeps some, or skips a table that is another user's.
	var dropped bool
	err = conn.QueryRow(ctx, `SELECT age(relfrozenxid) <= age($1::text::xid) FROM pg_class WHERE oid = $2::text::regclass`, mark, table).Scan(&dropped)
	if err == nil && !dropped {
		return fmt.Errorf("PostgreSQL kept the deleted rows of %s: check that the server's database user owns that table, and that no replica holds them back", table)
	}
	return err
}
