package store

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

const (
	postgresConnections = 16
	// readTimeout turns a database that hangs into an error.
	readTimeout = 5 * time.Second
	// migrationLock is the advisory lock that nodes take in turn to migrate. It spells "countsig".
	migrationLock = 0x636f756e74736967
)

// sessionSettings apply to every connection.
//   - A node that stalls inside a transaction must lose the workspace's lock.
//   - Every query has an index, and a plan that was cached while a table was small must not scan it once it is large.
//   - What is acknowledged must be on disk, whatever the server's default.
const sessionSettings = `SET idle_in_transaction_session_timeout = '5s'; SET enable_seqscan = off; SET jit = off;
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

// IsPostgres reports whether a location names a PostgreSQL database and not a SQLite file.
func IsPostgres(location string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(location), "://")
	return found && (scheme == "postgres" || scheme == "postgresql")
}

// PostgresPassword returns the password for a location, whether that is in the URL, the environment or a password file.
func PostgresPassword(location string) string {
	config, err := pgx.ParseConfig(location)
	if err != nil {
		return ""
	}
	return config.Password
}

// withoutPassword gives a location in a form that is fit for messages.
func withoutPassword(location string) string {
	if !strings.Contains(location, "://") {
		return location
	}
	u, err := url.Parse(location)
	if err != nil {
		return "at the given URL"
	}
	return u.Scheme + "://" + u.Host + u.Path
}

// postgres is shared by any number of nodes. The lock on a workspace's row does all the coordinating.
type postgres struct {
	pool     *pgxpool.Pool
	numbered sync.Map // SQL with ? → SQL with $1
	relay    *relay
	shared   *shares
}

func openPostgres(ctx context.Context, location string, hub *signals, alongside bool) (*postgres, error) {
	config, err := pgxpool.ParseConfig(location)
	if err != nil {
		// The cause may quote the password.
		return nil, errBadURL
	}
	if !strings.Contains(location, "pool_max_conns") {
		config.MaxConns = postgresConnections
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = readTimeout
	}
	if err := migratePostgres(ctx, config.ConnConfig, alongside); err != nil {
		return nil, err
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sessionSettings)
		return err
	}
	db := &postgres{shared: newShares(int(config.MaxConns))}
	if db.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, err
	}
	db.relay = startRelay(config.ConnConfig, hub, !alongside, db.pool.Reset)
	return db, nil
}

func migratePostgres(ctx context.Context, config *pgx.ConnConfig, alongside bool) error {
	holder, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	// Closing the connection lets go of the lock.
	defer func() { _ = holder.Close(ctx) }()
	if encoding := holder.PgConn().ParameterStatus("server_encoding"); encoding != "UTF8" {
		return fmt.Errorf("its encoding is %s, which cannot keep every row as it was hashed: create it with ENCODING 'UTF8'", encoding)
	}
	if !alongside {
		if err := showPresence(ctx, holder); err != nil {
			return err
		}
	}
	if _, err := holder.Exec(ctx, `SELECT pg_advisory_lock($1)`, int64(migrationLock)); err != nil {
		return err
	}
	db := stdlib.OpenDB(*config)
	return errors.Join(migrate(ctx, db, goose.DialectPostgres, "postgres"), db.Close())
}

func (db *postgres) number(sql string) string {
	if known, ok := db.numbered.Load(sql); ok {
		return known.(string)
	}
	parts := strings.Split(sql, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = "$" + strconv.Itoa(i) + parts[i]
	}
	numbered := strings.Join(parts, "")
	db.numbered.Store(sql, numbered)
	return numbered
}

func (db *postgres) query(ctx context.Context, sql string, args []any, each func(scanner) error) error {
	return db.shared.read(ctx, sql, func() error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		rows, err := db.pool.Query(ctx, db.number(sql), args...)
		if err != nil {
			return err
		}
		return eachRow(rows, each)
	})
}

func (db *postgres) shares() *shares { return db.shared }

func eachRow(rows pgx.Rows, each func(scanner) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (db *postgres) begin(ctx context.Context, workspace string) (transaction, error) {
	conn, err := db.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	// Each later statement takes a new snapshot, and so sees all that the lock's last holder committed.
	tx := &postgresTx{db: db, conn: conn}
	tx.pending.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	// A row's lock can go to a newcomer. An advisory lock goes to whoever has waited longest, so the nodes take turns.
	tx.pending.Queue(`SELECT pg_advisory_xact_lock(tableoid::int, hashtext(id)) FROM workspaces WHERE id = $1 FOR UPDATE`, workspace)
	return tx, nil
}

func (db *postgres) erasePayloads() string { return `DELETE FROM payloads` }

// scour is left to PostgreSQL's own vacuum and the turnover of its log: forcing either would stop every node.
func (db *postgres) scour(context.Context) error { return nil }

func (db *postgres) close() error {
	db.relay.stop()
	db.pool.Close()
	return nil
}

// postgresTx sends its writes along with the next read, so that they cost no round trip of their own.
type postgresTx struct {
	db      *postgres
	conn    *pgxpool.Conn
	pending pgx.Batch
	// rows holds the inserts that have not joined pending yet, by statement.
	rows map[string][][]any
}

func (tx *postgresTx) insert(_ context.Context, sql string, args []any) error {
	if tx.rows == nil {
		tx.rows = map[string][][]any{}
	}
	tx.rows[sql] = append(tx.rows[sql], args)
	return nil
}

// queueRows queues the inserts into the tables that sql names, or all if it is empty. They go 16 or 4 to a statement
// where they can, since PostgreSQL spends more on starting a statement than on a row.
func (tx *postgresTx) queueRows(sql string) {
	for insert, rows := range tx.rows {
		if table, _, _ := strings.Cut(strings.TrimPrefix(insert, "INSERT INTO "), " "); sql != "" && !strings.Contains(sql, table) {
			continue
		}
		_, tuple, _ := strings.Cut(insert, "VALUES")
		for _, size := range []int{16, 4, 1} {
			for ; len(rows) >= size; rows = rows[size:] {
				tx.pending.Queue(tx.db.number(insert+strings.Repeat(","+tuple, size-1)), slices.Concat(rows[:size]...)...)
			}
		}
		delete(tx.rows, insert)
	}
}

func (tx *postgresTx) exec(_ context.Context, sql string, args []any, mustChange bool) error {
	tx.queueRows(sql)
	queued := tx.pending.Queue(tx.db.number(sql), args...)
	if mustChange {
		queued.Exec(func(tag pgconn.CommandTag) error {
			if tag.RowsAffected() == 0 {
				return errNoChange
			}
			return nil
		})
	}
	return nil
}

func (tx *postgresTx) query(ctx context.Context, sql string, args []any, each func(scanner) error) error {
	tx.queueRows(sql)
	tx.pending.Queue(tx.db.number(sql), args...).Query(func(rows pgx.Rows) error { return eachRow(rows, each) })
	return tx.flush(ctx)
}

func (tx *postgresTx) flush(ctx context.Context) error {
	batch := tx.pending
	tx.pending = pgx.Batch{}
	if batch.Len() == 0 {
		return nil
	}
	return tx.conn.SendBatch(ctx, &batch).Close()
}

func (tx *postgresTx) commit(ctx context.Context, signals []Signal) error {
	tx.queueRows("")
	for _, message := range tx.db.relay.messages(signals) {
		tx.pending.Queue(`SELECT pg_notify($1, $2)`, relayChannel, message)
	}
	// The conditional updates have to be checked before COMMIT is on its way.
	if err := tx.flush(ctx); err != nil {
		tx.rollback()
		return rolledBack{err}
	}
	defer tx.conn.Release()
	tag, err := tx.conn.Exec(ctx, `COMMIT`)
	if err == nil && tag.String() != "COMMIT" {
		return rolledBack{pgx.ErrTxCommitRollback}
	}
	return err
}

func (tx *postgresTx) rollback() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// If this fails, the pool closes the connection, which rolls back too.
	_, _ = tx.conn.Exec(ctx, `ROLLBACK`)
	tx.conn.Release()
}
