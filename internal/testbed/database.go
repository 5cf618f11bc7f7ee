package testbed

import (
	"database/sql"
	"strings"
)

// open reaches the database behind the server's back, as its administrator could.
func (w *World) open() *sql.DB {
	w.T.Helper()
	db, err := sql.Open("sqlite", w.DB+"?_pragma=busy_timeout(10000)")
	Must(w.T, err)
	return db
}

// TrySQL runs statements on the database.
func (w *World) TrySQL(statements string) error {
	db := w.open()
	defer func() { _ = db.Close() }()
	_, err := db.ExecContext(w.T.Context(), statements)
	return err
}

// SQL runs statements that must work.
func (w *World) SQL(statements string) {
	w.T.Helper()
	Must(w.T, w.TrySQL(statements))
}

// UnguardTrail removes what makes the trail append-only.
func (w *World) UnguardTrail() {
	w.T.Helper()
	w.SQL(`DROP TRIGGER trail_no_update; DROP TRIGGER trail_no_delete; DROP TRIGGER trail_no_replace`)
}

// Dump returns every value in every table as text.
func (w *World) Dump() string {
	w.T.Helper()
	var all []string
	for _, table := range w.Values(`SELECT name FROM sqlite_master WHERE type = 'table'`) {
		all = append(all, w.Values(`SELECT * FROM `+table)...)
	}
	return strings.Join(all, "\n")
}

// Values returns a query's values as text, row after row.
func (w *World) Values(query string) (values []string) {
	w.T.Helper()
	db := w.open()
	defer func() { _ = db.Close() }()
	rows, err := db.QueryContext(w.T.Context(), query)
	Must(w.T, err)
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	Must(w.T, err)
	for rows.Next() {
		cells := make([]any, len(columns))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		Must(w.T, rows.Scan(cells...))
		for _, cell := range cells {
			values = append(values, cell.(*sql.NullString).String)
		}
	}
	Must(w.T, rows.Err())
	return values
}
