package store

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// Evidence is a row with what stands beside it.
type Evidence struct {
	TrailRow
	Row trail.Row
	// Payload is the exact text, and Masked the same with sensitive values hidden, where there are any.
	Payload, Masked string
}

const selectEvidence = `SELECT t.seq, t.hash, t.body, t.body, COALESCE(p.body, ''), COALESCE(p.masked, '') FROM trail t
	LEFT JOIN payloads p ON p.workspace = t.workspace AND p.seq = t.seq WHERE `

const selectEvidenceSize = `SELECT COALESCE(SUM(octet_length(p.body) + octet_length(p.masked)), 0) FROM trail t
	JOIN payloads p ON p.workspace = t.workspace AND p.seq = t.seq WHERE `

func (r *Reader) evidenceWhere(condition string, args ...any) ([]Evidence, error) {
	if err := r.reserveMemory(selectEvidenceSize+condition, args...); err != nil {
		return nil, err
	}
	all, err := selectAll(r.long(), r.q, scanEvidence, selectEvidence+condition, args...)
	slices.SortFunc(all, func(a, b Evidence) int { return int(a.Seq - b.Seq) })
	return all, err
}

// contentsOf returns those of an action's rows that have a Content beside them, which are those with a decision.
func (r *Reader) contentsOf(id string) ([]Evidence, error) {
	return r.evidenceWhere(`t.trace_id = ? AND t.decision <> ''`, id)
}

func scanEvidence(row sqldb.Row, e *Evidence) error {
	return row.Scan(&e.Seq, &e.Hash, &e.Body, jsonOf(&e.Row), &e.Payload, &e.Masked)
}

// Story returns an action's rows in order.
func (r *Reader) Story(a *Action) ([]Evidence, error) {
	return r.evidenceWhere(`t.trace_id = ?`, a.ID)
}

// Evidence returns one row with its payload.
func (r *Reader) Evidence(seq int64) (Evidence, error) {
	found, err := r.evidenceWhere(`t.workspace = ? AND t.seq = ?`, r.Workspace, seq)
	if err != nil || len(found) == 0 {
		return Evidence{}, err
	}
	return found[0], nil
}

// MaskedEnough reports whether a row's payload was recorded with all masked that was sensitive then, or is in file.
func (r *Reader) MaskedEnough(e Evidence, file *workspace.File) (bool, error) {
	names := withSensitiveIn(file, e.Row.Action, nil)
	isLookup := e.Row.Delegation == ""
	if len(names) == 0 && e.Row.Masked == "" && !isLookup {
		return true, nil
	}
	story, err := r.contentsOf(e.Row.TraceID)
	for _, earlier := range slices.Backward(story) {
		if earlier.Seq <= e.Seq && earlier.Payload != "" {
			then, err := decodePayload[Content](earlier.Payload)
			missed := slices.ContainsFunc(slices.Concat(names, then.Sensitive), func(name string) bool { return !then.hid(name) })
			return err == nil && !missed && (!isLookup || then.inheritedAll(file)), err
		}
	}
	return false, err
}
