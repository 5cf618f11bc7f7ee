package store

import (
	"context"
	"database/sql"
	"regexp"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

var failureDetail = regexp.MustCompile(`^The (rule|campaign) (\S+) could not be checked: `)

// failedRuleInDetail names the failing rule of a match that was stored before schema 5, when only its sentence did.
func failedRuleInDetail(m action.Match) string {
	if found := failureDetail.FindStringSubmatch(m.Detail); found != nil && m.Rule == action.EngineError {
		return found[1] + "." + found[2]
	}
	return ""
}

// unnamedFailure is a row of shadows that is filed under engine.error.
type unnamedFailure struct {
	seq int64
	at  time.Time
	id  string
	// rule is "" if its payload has been erased.
	rule    string
	version int
}

// nameShadowFailures files the failures of shadow rules under the rules' names. Those of a rule that has changed since,
// and those whose payload is gone, stay under engine.error.
func nameShadowFailures(ctx context.Context, tx *sql.Tx) error {
	type current struct {
		id      string
		version int
	}
	workspaces, err := queryAll(ctx, tx, func(row sqldb.Row, c *current) error {
		return row.Scan(&c.id, &c.version)
	}, `SELECT id, version FROM workspaces`)
	for i := 0; i < len(workspaces) && err == nil; i++ {
		err = nameShadowFailuresIn(ctx, tx, workspaces[i].id, workspaces[i].version)
	}
	if err == nil {
		_, err = tx.ExecContext(ctx, `UPDATE shadows SET failed = TRUE WHERE rule = $1`, action.EngineError)
	}
	return err
}

func nameShadowFailuresIn(ctx context.Context, tx *sql.Tx, space string, version int) error {
	failures, err := queryAll(ctx, tx, scanUnnamedFailure, `SELECT s.seq, s.at, s.id, p.body FROM shadows s
		JOIN payloads p ON p.workspace = s.workspace AND p.seq = s.seq WHERE s.workspace = $1 AND s.rule = $2 ORDER BY s.seq`, space, action.EngineError)
	if err != nil || len(failures) == 0 {
		return err
	}
	fingerprints, since, err := rulesUnchangedSince(ctx, tx, space, version, failures[0].version)
	if err != nil {
		return err
	}
	counts := map[string]*RuleErrors{}
	for _, f := range failures {
		if first, inForce := since[f.rule]; !inForce || f.version < first {
			continue
		}
		if counts[f.rule] == nil {
			counts[f.rule] = &RuleErrors{}
		}
		counts[f.rule].add(f.id, f.at)
		if _, err := tx.ExecContext(ctx, `UPDATE shadows SET rule = $1, failed = TRUE
			WHERE workspace = $2 AND rule = $3 AND effect = 'deny' AND changed IN (TRUE, FALSE) AND seq = $4`, f.rule, space, action.EngineError, f.seq); err != nil {
			return err
		}
	}
	for rule, e := range counts {
		examples, err := encode(e.Examples)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO rule_errors (workspace, rule, fingerprint, ends_at, first_seq, first_at, total, last_at, examples)
			VALUES ($1, $2, $3, 0, 0, $4, $5, $6, $7)`, space, rule, fingerprints[rule], micros(e.firstAt), e.Count, micros(e.LastAt), examples); err != nil {
			return err
		}
	}
	return nil
}

func scanUnnamedFailure(row sqldb.Row, f *unnamedFailure) error {
	var stored payload[Content]
	err := row.Scan(&f.seq, asTime{&f.at}, &f.id, jsonOf(&stored))
	f.version = stored.Data.Version
	for _, m := range stored.Data.Verdict.Matched {
		if m.Shadow && f.rule == "" {
			f.rule = failedRuleInDetail(m)
		}
	}
	return err
}

// rulesUnchangedSince gives each rule of the newest version its fingerprint, and the version since which it has stood
// as it is, looking no further back than oldest.
func rulesUnchangedSince(ctx context.Context, tx *sql.Tx, space string, newest, oldest int) (fingerprints map[string]string, since map[string]int, err error) {
	fingerprints, since = map[string]string{}, map[string]int{}
	for version := newest; version >= max(oldest, 1); version-- {
		file, err := storedVersion(ctx, tx, space, version)
		if err != nil {
			return nil, nil, err
		}
		for _, r := range file.Rules {
			if name := action.RulePrefix + r.Name; version == newest || since[name] == version+1 && fingerprints[name] == r.Fingerprint() {
				fingerprints[name], since[name] = r.Fingerprint(), version
			}
		}
	}
	return fingerprints, since, nil
}

// queryAll is selectAll for a migration, which has only database/sql.
func queryAll[T any](ctx context.Context, tx *sql.Tx, scan func(sqldb.Row, *T) error, query string, args ...any) (all []T, err error) {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var item T
		if err := scan(rows, &item); err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}
