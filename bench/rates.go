package main

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"
)

// warmUp is not measured.
const warmUp = 500 * time.Millisecond

// The names of the measurements that targets refer to.
const (
	opaLogged         = "OPA, decision logs on"
	opaSilent         = "OPA, logs off"
	sqliteVerdicts    = "verdicts, SQLite"
	sqliteDelivered   = "delivered, SQLite"
	postgresVerdicts  = "verdicts, PostgreSQL"
	postgresDelivered = "delivered, PostgreSQL"
	oneConnection     = "verdicts, SQLite, one connection"
	loneCommit        = "a lone SQLite commit"
)

func (b *bench) rates() error {
	all := []measurement{
		{"fsync of 4 KiB", fsync},
		{loneCommit, commit},
		{opaLogged, b.opa(true)},
		{opaSilent, b.opa(false)},
		{sqliteVerdicts, b.gate(onSQLite, false, connections)},
		{sqliteDelivered, b.gate(onSQLite, true, connections)},
		{oneConnection, b.gate(onSQLite, false, 1)},
	}
	if b.postgres != "" {
		all = append(all, measurement{postgresVerdicts, b.gate(b.onPostgres, false, connections)},
			measurement{postgresDelivered, b.gate(b.onPostgres, true, connections)})
	}
	if err := b.inTurn(all...); err != nil {
		return err
	}
	judge("verdicts to OPA with logs", b.ratio(sqliteVerdicts, opaLogged), true, 1)
	judge("their p99 to OPA's", float64(b.results[sqliteVerdicts].p99)/float64(b.results[opaLogged].p99), false, 1)
	judge("delivered to OPA with logs", b.ratio(sqliteDelivered, opaLogged), true, 0.4)
	judge("one connection's median to a lone commit", float64(b.results[oneConnection].p50)/float64(b.results[loneCommit].p50), false, 2.5)
	if b.postgres != "" {
		judge("verdicts, PostgreSQL to SQLite", b.ratio(postgresVerdicts, sqliteVerdicts), true, 0.6)
		judge("delivered, PostgreSQL to SQLite", b.ratio(postgresDelivered, sqliteDelivered), true, 0.6)
	}
	return nil
}

func (b *bench) warmThenLoad(t target, connections int) (sample, error) {
	if _, err := load(t, connections, warmUp); err != nil {
		return sample{}, err
	}
	return load(t, connections, b.length)
}

func (b *bench) opa(logs bool) func(string) (sample, error) {
	return func(folder string) (sample, error) {
		p, t, err := startOPA(folder, logs)
		if p != nil {
			defer p.stop()
		}
		if err != nil {
			return sample{}, err
		}
		return b.warmThenLoad(t, connections)
	}
}

// database gives a measurement its database, and takes it away afterwards.
type database func() (location string, drop func() error, err error)

func onSQLite() (string, func() error, error) {
	return "countersign.db", func() error { return nil }, nil
}

func (b *bench) onPostgres() (string, func() error, error) {
	location, err := url.Parse(b.postgres)
	if err != nil {
		return "", nil, err
	}
	schema, query := "bench_"+strings.ToLower(rand.Text()), location.Query()
	query.Set("search_path", schema)
	location.RawQuery = query.Encode()
	return location.String(), func() error { return execute("pgx", b.postgres, "DROP SCHEMA "+schema+" CASCADE") },
		execute("pgx", b.postgres, "CREATE SCHEMA "+schema)
}

func execute(driver, location, statements string) error {
	db, err := sql.Open(driver, location)
	if err != nil {
		return err
	}
	_, err = db.Exec(statements)
	return errors.Join(err, db.Close())
}

func (b *bench) gate(db database, deliver bool, connections int) func(string) (sample, error) {
	return func(folder string) (_ sample, err error) {
		location, drop, err := db()
		if err != nil {
			return sample{}, err
		}
		defer func() { err = errors.Join(err, drop()) }()
		c, err := b.startCountersign(folder, location)
		if err != nil {
			return sample{}, err
		}
		defer c.stop()
		if deliver {
			return b.warmThenLoad(c.delivered(), connections)
		}
		b.service.stalled.Store(true)
		return b.warmThenLoad(c.verdicts(), connections)
	}
}

// repeat times a step for a second.
func repeat(step func() error) (sample, error) {
	var times []time.Duration
	for begun := time.Now(); time.Since(begun) < time.Second; {
		started := time.Now()
		if err := step(); err != nil {
			return sample{}, err
		}
		times = append(times, time.Since(started))
	}
	slices.Sort(times)
	return sample{float64(len(times)), times[len(times)/2], times[len(times)*99/100]}, nil
}

func fsync(folder string) (sample, error) {
	file, err := os.Create(filepath.Join(folder, "file"))
	if err != nil {
		return sample{}, err
	}
	defer func() { _ = file.Close() }()
	page := make([]byte, 4096)
	return repeat(func() error {
		_, err := file.WriteAt(page, 0)
		return errors.Join(err, file.Sync())
	})
}

// commit is the least that a durable verdict could be: one row under a random key, and one in a chain.
func commit(folder string) (sample, error) {
	db, err := sql.Open("sqlite", filepath.Join(folder, "lone.db")+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	if err != nil {
		return sample{}, err
	}
	defer func() { _ = db.Close() }()
	db.SetMaxOpenConns(1)
	if _, err := db.Exec(`CREATE TABLE actions (key TEXT UNIQUE, body TEXT); CREATE TABLE trail (body TEXT)`); err != nil {
		return sample{}, err
	}
	return repeat(func() error {
		_, err := db.Exec(`BEGIN; INSERT INTO actions VALUES (?1, ?2); INSERT INTO trail VALUES (?2); COMMIT`, rand.Text(), proposal)
		return err
	})
}
