package store

import (
	"context"
	"database/sql"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// storedVersion loads a version during a migration.
func storedVersion(ctx context.Context, tx *sql.Tx, space string, version int) (*workspace.File, error) {
	var source []byte
	if err := tx.QueryRowContext(ctx, `SELECT source FROM versions WHERE workspace = $1 AND version = $2`, space, version).Scan(&source); err != nil {
		return nil, err
	}
	return workspace.LoadStored(version, source), nil
}

func convertApproversAndVersions(ctx context.Context, tx *sql.Tx) error {
	type space struct {
		id, appliedDigest string
		hashKey           []byte
		version           int
	}
	spaces, err := queryAll(ctx, tx, func(row sqldb.Row, s *space) error {
		return row.Scan(&s.id, &s.appliedDigest, &s.hashKey, &s.version)
	}, `SELECT id, applied_digest, hash_key, version FROM workspaces WHERE version > 0`)
	for _, s := range spaces {
		if err == nil {
			err = outlineApplied(ctx, tx, s.id, s.appliedDigest)
		}
		if err == nil {
			err = indexChanges(ctx, tx, &Reader{Workspace: s.id, cache: cache{header: &header{hashKey: s.hashKey}}}, s.version)
		}
	}
	if err != nil {
		return err
	}
	return nameApprovers(ctx, tx)
}

// outlineApplied finds the file that the command line last gave. Before schema 9 it was always stored as it was.
func outlineApplied(ctx context.Context, tx *sql.Tx, space, digest string) error {
	versions, err := queryAll(ctx, tx, scanValue[int], `SELECT version FROM versions WHERE workspace = $1 AND author = $2 ORDER BY version DESC LIMIT 1`,
		space, identity.Operator)
	if err != nil || versions == nil {
		return err
	}
	file, err := storedVersion(ctx, tx, space, versions[0])
	if err != nil || fileDigest(file) != digest {
		return err
	}
	outline, err := encode(file.Outline())
	if err == nil {
		_, err = tx.ExecContext(ctx, `UPDATE workspaces SET applied_outline = $1 WHERE id = $2`, outline, space)
	}
	return err
}

// latestVersionsIndexed bounds the time that the upgrade takes.
const latestVersionsIndexed = 100

// indexChanges fills file_changes.
func indexChanges(ctx context.Context, tx *sql.Tx, r *Reader, newest int) error {
	var before *workspace.File
	for version := max(newest-latestVersionsIndexed, 1); version <= newest && newest > 1; version++ {
		file, err := storedVersion(ctx, tx, r.Workspace, version)
		if err != nil {
			return err
		}
		rows, err := r.changeRows(version, before, file)
		for _, row := range rows {
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT INTO file_changes (workspace, version, entry, part, was) VALUES ($1, $2, $3, $4, $5)`, row...)
			}
		}
		if before = file; err != nil {
			return err
		}
	}
	return nil
}

// nameApprovers gives each request that can still be released the approvers of every rule that held it. Before schema 9
// it had only the first rule's, with nothing to tell them from the workspace's own.
func nameApprovers(ctx context.Context, tx *sql.Tx) error {
	type request struct {
		space, id string
		routing   action.Routing
		content   Content
	}
	requests, err := queryAll(ctx, tx, func(row sqldb.Row, r *request) error {
		var content payload[Content]
		err := row.Scan(&r.space, &r.id, jsonOf(&r.routing), jsonOf(&content))
		r.content = Content{Version: content.Data.Version, Verdict: content.Data.Verdict}
		return err
	}, `SELECT a.workspace, a.id, r.routing, p.body FROM requests r JOIN actions a ON a.id = r.id
		JOIN payloads p ON p.workspace = a.workspace AND p.seq = a.content_seq
		WHERE a.state IN ('held', 'queued', 'executing') OR a.dead_letter ORDER BY a.workspace, a.content_seq`)
	if err != nil {
		return err
	}
	var file *workspace.File
	for i, r := range requests {
		if i == 0 || r.space != requests[i-1].space || r.content.Version != requests[i-1].content.Version {
			if file, err = storedVersion(ctx, tx, r.space, r.content.Version); err != nil {
				return err
			}
		}
		var named []action.RuleApprovers
		for _, rule := range file.RulesOnApprovers(r.content.Verdict) {
			if rule.Approvers != nil {
				named = append(named, action.RuleApprovers{Rule: action.RulePrefix + rule.Name, Steps: rule.Approvers, Quorum: max(rule.Quorum, 1)})
			}
		}
		if named == nil {
			continue
		}
		if action.SameSteps(named[0].Steps, r.routing.Steps) {
			named[0].Step = r.routing.Step
		}
		r.routing.Named, r.routing.Steps, r.routing.Step = named, nil, 0
		routing, err := encode(r.routing)
		if err == nil {
			_, err = tx.ExecContext(ctx, `UPDATE requests SET routing = $1 WHERE id = $2`, routing, r.id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
