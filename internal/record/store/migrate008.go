package store

import (
	"context"
	"database/sql"
	"regexp"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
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
	if err != nil {
		return err
	}
	return markUncertainFailures(ctx, tx)
}

// unprovenStatus matches the failures that schema 1 took for proof that nothing was done.
var unprovenStatus = regexp.MustCompile(`\bHTTP (30[0-69]|3[1-9]\d|408|499|503)\b`)

// markUncertainFailures marks the dead-letter actions that may have had an effect after all, so that a retry needs a person to accept a duplicate.
func markUncertainFailures(ctx context.Context, tx *sql.Tx) error {
	ids, err := queryAll(ctx, tx, func(row sqldb.Row, id *string) error {
		var outcome payload[Outcome]
		err := row.Scan(id, jsonOf(&outcome))
		failure, toolError := outcome.Data.Error, string(action.Members(outcome.Data.Result)["isError"]) == "true"
		if failure == nil || !toolError && !unprovenStatus.MatchString(failure.Message) {
			*id = ""
		}
		return err
	}, `SELECT a.id, p.body FROM actions a JOIN payloads p ON p.workspace = a.workspace AND p.seq = a.outcome_seq
		WHERE a.dead_letter AND a.state = 'failed'`)
	for i := 0; i < len(ids) && err == nil; i++ {
		_, err = tx.ExecContext(ctx, `UPDATE actions SET uncertain = TRUE, accept_duplicate = FALSE WHERE id = $1`, ids[i])
	}
	return err
}

func indexAction(ctx context.Context, tx *sql.Tx, id string) error {
	a, r := &Action{ID: id}, &Reader{cache: cache{header: &header{}}}
	content := payload[*Content]{Data: &a.Content}
	if err := tx.QueryRowContext(ctx, `SELECT a.workspace, w.hash_key, a.seq, a.name, a.state,
		(SELECT body FROM payloads WHERE workspace = a.workspace AND seq = a.content_seq)
		FROM actions a JOIN workspaces w ON w.id = a.workspace WHERE a.id = $1`, id).
		Scan(&r.Workspace, &r.cache.header.hashKey, &a.Seq, &a.Name, &a.State, jsonOf(&content)); err != nil {
		return err
	}
	for _, t := range indexed(traitsOf(a.Content)) {
		hash, err := r.traitHash(a, t)
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO traits (trait, seq, workspace, id) VALUES ($1, $2, $3, $4)`, hash, a.Seq, r.Workspace, id)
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
			_, err = tx.ExecContext(ctx, `INSERT INTO changing (id, record, workspace, seq) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
				id, hash, r.Workspace, a.Seq)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
