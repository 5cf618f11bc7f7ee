package sqldb

import (
	"context"
	"strings"
)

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
