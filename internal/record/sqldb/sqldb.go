// Package sqldb is all that differs between SQLite and PostgreSQL: connections, locks, migrations and upkeep. Callers
// write their SQL once, with ? for each argument.
package sqldb

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/semaphore"
)

// DB is an open database. Its queries run outside any transaction.
type DB interface {
	Querier
	// Begin starts a transaction that holds the workspace's lock until it ends.
	Begin(ctx context.Context, workspace string) (Tx, error)
	// WriteSlots limits the transactions that are not a person's, so that a person's always finds a connection.
	WriteSlots() *semaphore.Weighted
	// Embedded reports whether the database is a file that this node has locked, and not a server that nodes share.
	Embedded() bool
	// Alone reports whether no other node is running on the database.
	Alone(ctx context.Context) (bool, error)

	// ErasePayloads is the statement that erases payloads, up to its WHERE.
	ErasePayloads() string
	// JSONWord is an expression for a member of a column of canonical JSON, whose value is letters and digits.
	JSONWord(column, member string) string
	// Purge drops the copies of deleted rows, as far as that is possible without holding up other work.
	Purge(ctx context.Context) error
	// Vacuum drops from the tables the copies that Purge has to leave.
	Vacuum(ctx context.Context, tables ...string) error
	Close() error
}

// Querier runs queries.
type Querier interface {
	// Query calls each for every row. It must not run another statement.
	Query(ctx context.Context, sql string, args []any, each func(Row) error) error
}

// Tx is a transaction. Each statement sees all the writes before it.
type Tx interface {
	Querier
	// Exec runs a statement. With mustChange it fails unless a row changed. A dialect may put it off until the next
	// query or the commit, and report its failure there.
	Exec(ctx context.Context, sql string, args []any, mustChange bool) error
	// Insert is Exec for a plain INSERT of one row, which a dialect may join with others of the same text.
	Insert(ctx context.Context, sql string, args []any) error
	// Commit also sends messages, of one short line each, to the other nodes. Its error is a [RolledBack] where that is certain.
	Commit(ctx context.Context, messages []string) error
	Rollback()
}

// Row is one row of a query's result.
type Row interface {
	Scan(dest ...any) error
}

// RolledBack is the failure of a transaction that certainly was not committed, so its changes can be run again.
type RolledBack struct{ Cause error }

func (e RolledBack) Error() string { return e.Cause.Error() }

func (e RolledBack) Unwrap() error { return e.Cause }

var errNoChange = errors.New("a conditional update found its row in another state")

// Options configure a database.
type Options struct {
	// Alongside opens a database that a server may be using, for a short job.
	Alongside   bool
	Conversions Conversions
	// Receive is given each message that another node commits. Missed is called when some may have been lost.
	Receive func(message string)
	Missed  func()
}

// Open opens a SQLite file or a postgres:// URL, making and migrating the tables as needed.
func Open(ctx context.Context, location string, options Options) (db DB, err error) {
	switch {
	case IsPostgres(location):
		db, err = openPostgres(ctx, location, options)
	case strings.Contains(location, "://"):
		err = errors.New("give the path of a SQLite file, or a postgres:// URL")
	default:
		db, err = openSQLite(ctx, location, options)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the database %s: %w", withoutPassword(location), err)
	}
	return db, nil
}

// TableWritten returns the table that an INSERT, UPDATE or DELETE changes, which SQL puts right after the verb. For a
// statement of any other form it returns "", which stands for every table.
func TableWritten(sql string) string {
	for _, verb := range [...]string{"INSERT INTO ", "UPDATE ", "DELETE FROM "} {
		if rest, found := strings.CutPrefix(sql, verb); found {
			table, _, _ := strings.Cut(rest, " ")
			if !strings.ContainsFunc(table, func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') }) {
				return table
			}
		}
	}
	return ""
}

type onlyTableKey struct{}

// OnlyTable promises that a context's statements touch no other table. PostgreSQL can then go on gathering the rows
// for other tables into larger inserts, where it would have had to send them first.
func OnlyTable(ctx context.Context, table string) context.Context {
	return context.WithValue(ctx, onlyTableKey{}, table)
}
