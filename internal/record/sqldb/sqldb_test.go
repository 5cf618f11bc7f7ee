package sqldb_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTableWritten(t *testing.T) {
	for sql, want := range map[string]string{
		`INSERT INTO trail (seq) VALUES (?)`:                       "trail",
		`UPDATE rule_errors SET total = (SELECT 1 FROM actions)`:   "rule_errors",
		`DELETE FROM payloads`:                                     "payloads",
		`INSERT INTO trail(seq) VALUES (?)`:                        "",
		`UPDATE OR IGNORE agents SET name = ''`:                    "",
		`UPDATE "agents" SET name = ''`:                            "",
		"UPDATE agents\nSET name = ''":                             "",
		`WITH old AS (DELETE FROM agents) UPDATE nodes SET id = 1`: "",
	} {
		Equal(t, sql, sqldb.TableWritten(sql), want)
	}
}

// The view keeps the table's name out of the statements that read it.
func TestEachStatementSeesEveryEarlierWrite(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		ctx := t.Context()
		db, err := sqldb.Open(ctx, location, sqldb.Options{Receive: func(string) {}, Missed: func() {}})
		Must(t, err)
		defer func() { Must(t, db.Close()) }()
		(&World{T: t, DB: location}).SQL(`CREATE TABLE items (n BIGINT); CREATE TABLE copied (n BIGINT); CREATE VIEW seen AS SELECT n FROM items`)
		tx, err := db.Begin(ctx, "")
		Must(t, err)
		defer tx.Rollback()
		exec := func(ctx context.Context, sql string) { Must(t, tx.Exec(ctx, sql, nil, false)) }
		count := func(ctx context.Context, from string) (n int) {
			Must(t, tx.Query(ctx, `SELECT COUNT(*) FROM `+from, nil, func(row sqldb.Row) error { return row.Scan(&n) }))
			return n
		}
		random, items, copied := rand.New(rand.NewPCG(1, 2)), 0, 0
		for range 60 {
			for range random.IntN(24) {
				Must(t, tx.Insert(ctx, `INSERT INTO items (n) VALUES (?)`, []any{items}))
				items++
			}
			switch random.IntN(4) {
			case 0:
				Equal(t, "items", count(ctx, "seen"), items)
			case 1:
				exec(ctx, `INSERT INTO copied SELECT n FROM seen`)
				copied += items
			case 2:
				exec(sqldb.OnlyTable(ctx, "items"), `DELETE FROM items`)
				items = 0
			default:
				Equal(t, "copied", count(sqldb.OnlyTable(ctx, "copied"), "copied"), copied)
			}
		}
	})
}
