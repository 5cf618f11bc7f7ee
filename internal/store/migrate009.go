package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/countersign-gate/countersign/internal/approval"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// storedVersion loads a version during a migration.
func storedVersion(ctx context.Context, tx *sql.Tx, space string, version int) (*workspace.File, error) {
	var source []byte
	if err := tx.QueryRowContext(ctx, `SELECT source FROM versions WHERE workspace = $1 AND version = $2`, space, version).Scan(&source); err != nil {
		return nil, err
	}
	file, err := workspace.LoadAsIs(workspace.Source{Name: fmt.Sprint("version ", version), Data: source})
	if err != nil {
		return nil, fmt.Errorf("the stored file of %s does not load: %w", space, err)
	}
	return file, nil
}

// nameApprovers gives each request that can still be released the approvers of every rule that held it. Before schema 9
// it had only the first rule's, with nothing to tell them from the workspace's own.
func nameApprovers(ctx context.Context, tx *sql.Tx) error {
	type request struct {
		space, id string
		routing   approval.Routing
		content   Content
	}
	requests, err := queryAll(ctx, tx, func(row scanner) (r request, err error) {
		var content payload[Content]
		err = row.Scan(&r.space, &r.id, jsonOf(&r.routing), jsonOf(&content))
		r.content = Content{Version: content.Data.Version, Verdict: content.Data.Verdict}
		return r, err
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
		named := ApprovalRules(Policy{File: file}, r.content.Verdict).Named
		if named == nil {
			continue
		}
		if approval.SameSteps(named[0].Steps, r.routing.Steps) {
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
