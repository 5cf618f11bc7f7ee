package sqldb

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
	"golang.org/x/sync/semaphore"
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

func parseURL(location string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(location)
	if err != nil {
		// The cause may quote the password.
		return nil, errors.New("the URL does not parse: write postgres://USER:PASSWORD@HOST:PORT/NAME, with special characters %-escaped")
	}
	if !strings.Contains(location, "pool_max_conns") {
		config.MaxConns = postgresConnections
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = readTimeout
	}
	return config, nil
}

func openPostgres(ctx context.Context, location string, options Options) (*postgres, error) {
	config, err := parseURL(location)
	if err != nil {
		return nil, err
	}
	if err := migratePostgres(ctx, config.ConnConfig, options); err != nil {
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
	db.relay = startRelay(config.ConnConfig, options, db.pool.Reset)
	return db, nil
}

func migratePostgres(ctx context.Context, config *pgx.ConnConfig, options Options) error {
	holder, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	// Closing the connection releases the lock.
	defer func() { _ = holder.Close(ctx) }()
	if encoding := holder.PgConn().ParameterStatus("server_encoding"); encoding != "UTF8" {
		return fmt.Errorf("its encoding is %s, which cannot keep every row as it was hashed: create it with ENCODING 'UTF8'", encoding)
	}
	if !options.Alongside {
		if err := registerNode(ctx, holder); err != nil {
			return err
		}
	}
	if _, err := holder.Exec(ctx, `SELECT pg_advisory_lock($1)`, int64(migrationLock)); err != nil {
		return err
	}
	db := stdlib.OpenDB(*config)
	return errors.Join(migrate(ctx, db, goose.DialectPostgres, "postgres", options.Conversions), db.Close())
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

func (db *postgres) Query(ctx context.Context, sql string, args []any, each func(Row) error) error {
	return db.shared.read(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		rows, err := db.pool.Query(ctx, db.number(sql), args...)
		if err != nil {
			return err
		}
		return eachRow(rows, each)
	})
}

func (db *postgres) WriteSlots() *semaphore.Weighted { return db.shared.writes }

func eachRow(rows pgx.Rows, each func(Row) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (db *postgres) Begin(ctx context.Context, workspace string) (Tx, error) {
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

func (db *postgres) ErasePayloads() string { return `DELETE FROM payloads` }

// JSONWord can match the text, since in canonical JSON a quote inside a value is escaped.
func (*postgres) JSONWord(column, member string) string {
	return `substring(` + column + ` FROM '"` + member + `":"(\w+)"')`
}

func (*postgres) Embedded() bool { return false }

// Purge is left to PostgreSQL's own vacuum and the turnover of its log: forcing either would stop every node.
func (db *postgres) Purge(context.Context) error { return nil }

func (db *postgres) Close() error {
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

func (tx *postgresTx) Insert(_ context.Context, sql string, args []any) error {
	if tx.rows == nil {
		tx.rows = map[string][][]any{}
	}
	tx.rows[sql] = append(tx.rows[sql], args)
	return nil
}

// queueRows queues the inserts that the next statement could see: all of them, unless ctx is from [OnlyTable]. They go
// 16 or 4 to a statement where they can, since PostgreSQL spends more on starting a statement than on a row.
func (tx *postgresTx) queueRows(ctx context.Context) {
	only, narrowed := ctx.Value(onlyTableKey{}).(string)
	for insert, rows := range tx.rows {
		if table := TableWritten(insert); narrowed && table != "" && table != only {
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

func (tx *postgresTx) Exec(ctx context.Context, sql string, args []any, mustChange bool) error {
	tx.queueRows(ctx)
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

func (tx *postgresTx) Query(ctx context.Context, sql string, args []any, each func(Row) error) error {
	tx.queueRows(ctx)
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

func (tx *postgresTx) Commit(ctx context.Context, messages []string) error {
	tx.queueRows(ctx)
	for _, notification := range tx.db.relay.notifications(messages) {
		tx.pending.Queue(`SELECT pg_notify($1, $2)`, relayChannel, notification)
	}
	// The conditional updates have to be checked before COMMIT is on its way.
	if err := tx.flush(ctx); err != nil {
		tx.Rollback()
		return RolledBack{err}
	}
	defer tx.conn.Release()
	tag, err := tx.conn.Exec(ctx, `COMMIT`)
	if err == nil && tag.String() != "COMMIT" {
		return RolledBack{pgx.ErrTxCommitRollback}
	}
	return err
}

func (tx *postgresTx) Rollback() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	// If this fails, the pool closes the connection, which rolls back too.
	_, _ = tx.conn.Exec(ctx, `ROLLBACK`)
	tx.conn.Release()
}
