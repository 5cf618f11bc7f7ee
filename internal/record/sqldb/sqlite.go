package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/gofrs/flock"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/semaphore"
	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

const (
	sqliteReaders     = 12
	sqliteBusyTimeout = "busy_timeout(5000)"
)

// sqlite has one connection that writes, and a pool that reads.
type sqlite struct {
	sqliteSession
	readers *sql.DB
	writers *sql.DB
	conn    *sql.Conn
	writer  sqliteSession
	// writing is held for the length of a transaction. Only one batch that is not people's waits for it: see shared.
	writing chan struct{}
	shared  *shares
	lock    *flock.Flock

	path          string
	logFull       chan struct{}
	checkpointing sync.Mutex
	// stopCheckpoints returns once none is running.
	stopCheckpoints func()
}

func openSQLite(ctx context.Context, path string, options Options) (_ *sqlite, err error) {
	if path, err = createPrivate(path); err != nil {
		return nil, err
	}
	db := &sqlite{path: path, writing: make(chan struct{}, 1), logFull: make(chan struct{}, 1), shared: newShares(sqliteReaders)}
	db.shared.writes = semaphore.NewWeighted(1)
	if db.lock = flock.New(path + ".lock"); !options.Alongside {
		if got, err := db.lock.TryLock(); err != nil {
			return nil, err
		} else if !got {
			return nil, errors.New("another Countersign server is using it: stop that one, or run several nodes on PostgreSQL")
		}
	}
	defer func() {
		if err != nil {
			_ = db.Close()
		}
	}()
	if err = refuseOtherName(path); err != nil {
		return nil, err
	}
	if db.writers, err = sql.Open("sqlite", sqliteDSN(path, "journal_mode(WAL)", "synchronous(FULL)", "secure_delete(ON)",
		"wal_autocheckpoint(0)", fmt.Sprintf("journal_size_limit(%d)", maxLogBytes), "cache_size(-16000)", "temp_store(MEMORY)")); err != nil {
		return nil, err
	}
	if err = migrate(ctx, db.writers, goose.DialectSQLite3, "sqlite", options.Conversions); err != nil {
		return nil, err
	}
	if db.conn, err = db.writers.Conn(ctx); err != nil {
		return nil, err
	}
	// Every commit empties a reader's cache, so a large one only takes memory.
	if db.readers, err = sql.Open("sqlite", sqliteDSN(path, "query_only(1)", "cache_size(-400)")); err != nil {
		return nil, err
	}
	db.readers.SetMaxOpenConns(sqliteReaders)
	db.readers.SetMaxIdleConns(sqliteReaders)
	db.prepare, db.writer.prepare = db.readers.PrepareContext, db.conn.PrepareContext
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var checkpoints sync.WaitGroup
	checkpoints.Go(func() { db.keepLogShort(running) })
	db.stopCheckpoints = func() { stop(); checkpoints.Wait() }
	return db, nil
}

// createPrivate makes the file with a mode that only its owner can read, which SQLite copies to its log, and returns its real path.
func createPrivate(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, os.ErrExist) {
		return "", fmt.Errorf("%w: give --db a file in a folder that exists and can be written", err)
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func sqliteDSN(path string, pragmas ...string) string {
	path = filepath.ToSlash(path)
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	query := url.Values{"_pragma": append([]string{sqliteBusyTimeout}, pragmas...)}
	return (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String()
}

func (db *sqlite) Begin(ctx context.Context, _ string) (Tx, error) {
	select {
	case db.writing <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	tx := sqliteTx{&db.writer, db}
	if err := tx.Exec(ctx, "BEGIN IMMEDIATE", nil, false); err != nil {
		tx.Rollback()
		return nil, err
	}
	return tx, nil
}

// ErasePayloads zeroes rows where they lie, at the same size, and files them under a seq that no row has. A DELETE would
// move their neighbours between pages, and leave copies of those that even secure_delete does not reach.
func (db *sqlite) ErasePayloads() string {
	return `UPDATE payloads SET seq = ~seq, body = zeroblob(octet_length(body)), masked = zeroblob(octet_length(masked))`
}

func (*sqlite) JSONWord(column, member string) string {
	return `json_extract(` + column + `, '$.` + member + `')`
}

func (*sqlite) Embedded() bool { return true }

func (*sqlite) Alone(context.Context) (bool, error) { return true, nil }

func (*sqlite) Vacuum(context.Context, ...string) error { return nil }

func (db *sqlite) WriteSlots() *semaphore.Weighted { return db.shared.writes }

func (db *sqlite) Query(ctx context.Context, text string, args []any, each func(Row) error) error {
	return db.shared.read(ctx, func() error {
		return onOwnStack(func() error { return db.sqliteSession.Query(ctx, text, args, each) })
	})
}

// onOwnStack keeps SQLite's deep calls off the caller's stack, which would stay that large in each of thousands of
// calls that go on to wait.
func onOwnStack(work func() error) (err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		err = work()
	}()
	<-done
	return err
}

func (db *sqlite) Close() error {
	if db.stopCheckpoints != nil {
		db.stopCheckpoints()
	}
	var errs []error
	// SQLite folds its log into the file only when the last connection closes, and an open statement keeps one alive.
	for _, session := range []*sqliteSession{&db.sqliteSession, &db.writer} {
		for _, statement := range session.statements.Range {
			errs = append(errs, statement.(*sql.Stmt).Close())
		}
	}
	if db.readers != nil {
		errs = append(errs, db.readers.Close())
	}
	if db.conn != nil {
		errs = append(errs, db.conn.Close())
	}
	if db.writers != nil {
		errs = append(errs, db.writers.Close())
	}
	return errors.Join(append(errs, db.lock.Close())...)
}

// sqliteSession runs statements, each compiled once.
type sqliteSession struct {
	prepare    func(context.Context, string) (*sql.Stmt, error)
	statements sync.Map
}

func (s *sqliteSession) statement(ctx context.Context, text string) (*sql.Stmt, error) {
	if known, ok := s.statements.Load(text); ok {
		return known.(*sql.Stmt), nil
	}
	statement, err := s.prepare(ctx, text)
	if err != nil {
		return nil, err
	}
	if known, raced := s.statements.LoadOrStore(text, statement); raced {
		return known.(*sql.Stmt), statement.Close()
	}
	return statement, nil
}

func (s *sqliteSession) Query(ctx context.Context, text string, args []any, each func(Row) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Statements are short, and watching a context costs a goroutine for each.
	ctx = context.WithoutCancel(ctx)
	statement, err := s.statement(ctx, text)
	if err != nil {
		return err
	}
	rows, err := statement.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

type sqliteTx struct {
	*sqliteSession
	db *sqlite
}

func (tx sqliteTx) Exec(ctx context.Context, text string, args []any, mustChange bool) error {
	ctx = context.WithoutCancel(ctx)
	statement, err := tx.statement(ctx, text)
	if err != nil {
		return err
	}
	result, err := statement.ExecContext(ctx, args...)
	if err != nil || !mustChange {
		return err
	}
	changed, err := result.RowsAffected()
	if err == nil && changed == 0 {
		return errNoChange
	}
	return err
}

func (tx sqliteTx) Insert(ctx context.Context, text string, args []any) error {
	return tx.Exec(ctx, text, args, false)
}

func (tx sqliteTx) Commit(ctx context.Context, _ []string) error {
	if err := tx.Exec(ctx, "COMMIT", nil, false); err != nil {
		tx.Rollback()
		// After any other failure, such as that of a sync, the commit may be in the log.
		if failure, ok := errors.AsType[*driver.Error](err); ok && (failure.Code() == codes.SQLITE_FULL || failure.Code() == codes.SQLITE_IOERR_WRITE) {
			return RolledBack{err}
		}
		return err
	}
	<-tx.db.writing
	tx.db.noteLogSize()
	return nil
}

func (tx sqliteTx) Rollback() {
	// This fails only where SQLite has already rolled back, as it does on a full disk.
	_ = tx.Exec(context.Background(), "ROLLBACK", nil, false)
	<-tx.db.writing
}
