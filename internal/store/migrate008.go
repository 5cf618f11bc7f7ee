package store

import (
	"context"
	"database/sql"
	"strings"
)

// latestActionsIndexed bounds the time that the upgrade takes. Open actions are indexed however old they are.
const latestActionsIndexed = 20_000

// indexActions enters the actions that were stored before schema 8 in the tables changing and traits.
func indexActions(ctx context.Context, tx *sql.Tx) error {
	ids, err := queryAll(ctx, tx, scanValue[string], `SELECT id FROM actions WHERE remains = '' AND state <> 'denied' AND delegation <> ''
		AND (state IN ('held', 'queued', 'executing') OR dead_letter OR id IN (SELECT id FROM actions ORDER BY id DESC LIMIT $1))`, latestActionsIndexed)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = indexAction(ctx, tx, ids[i])
	}
	return err
}

func indexAction(ctx context.Context, tx *sql.Tx, id string) error {
	a, r := &Action{ID: id}, &Reader{memo: memo{header: &header{}}}
	content := payload[*Content]{Data: &a.Content}
	if err := tx.QueryRowContext(ctx, `SELECT a.workspace, w.hash_key, a.seq, a.name, a.state,
		(SELECT body FROM payloads WHERE workspace = a.workspace AND seq = a.content_seq)
		FROM actions a JOIN workspaces w ON w.id = a.workspace WHERE a.id = $1`, id).
		Scan(&r.Workspace, &r.memo.header.hashKey, &a.Seq, &a.Name, &a.State, jsonOf(&content)); err != nil {
		return err
	}
	// A migration runs on the driver's own placeholders.
	insert := func(statement string, args ...any) error {
		_, err := tx.ExecContext(ctx, strings.Replace(statement, "?, ?, ?, ?", "$1, $2, $3, $4", 1), args...)
		return err
	}
	for _, t := range indexed(traitsOf(a.Content)) {
		hash, err := r.traitHash(a, t)
		if err == nil {
			err = insert(insertTrait, hash, a.Seq, r.Workspace, id)
		}
		if err != nil {
			return err
		}
	}
	if !released(a.State) {
		return nil
	}
	for _, record := range a.Content.Facts.Changes {
		hash, err := r.changingHash(record)
		if err == nil {
			err = insert(insertChanging, id, hash, r.Workspace, a.Seq)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
