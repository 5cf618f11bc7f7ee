package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// Mismatch is a place where the rest of the database disagrees with the trail.
type Mismatch struct {
	// Seq is the row concerned, or 0 if there is none.
	Seq     int64
	Problem string
}

// witness is one action as it is stored, and as its rows so far tell it.
type witness struct {
	id           string
	stored, told testimony
	story        trail.Story
	answers      []action.Answer
	// approvers is who its rows say has approved the content as it stands.
	approvers []string
	// lapsed says that those answers were to content which has since been renewed in the dead letter.
	lapsed bool
	// outcome is the row whose payload it shows as its outcome, until that is seen among its own.
	outcome int64
	// missing is the first row whose payload is gone.
	missing int64
	last    int64
	found   *Mismatch
}

type testimony struct {
	Name, Agent, Delegation, Digest string
	State                           action.State
	ContentSeq                      int64
	Attempts                        int
	Approved, Erased                bool
}

func (w *witness) fail(seq int64, format string, args ...any) {
	if w.found == nil {
		w.found = &Mismatch{seq, "action " + w.id + " " + fmt.Sprintf(format, args...)}
	}
}

func (w *witness) hear(row trail.Row, payload, masked string) {
	told, to := &w.told, action.State(row.State)
	if w.outcome == row.Seq && row.Payload != "" {
		w.outcome = 0
	}
	switch w.last = row.Seq; {
	case payload == "" && row.Payload != "", masked == "" && row.Masked != "":
		w.missing = cmp.Or(w.missing, row.Seq)
	case payload != "" && trail.Digest(payload) != row.Payload, masked != "" && trail.Digest(masked) != row.Masked:
		w.fail(row.Seq, "has a payload that does not match the digest in row %d", row.Seq)
	}
	for _, text := range []string{payload, masked} {
		if text != "" && row.CheckDigest(text) != nil {
			w.fail(row.Seq, "has a digest in row %d that is not that of its payload", row.Seq)
		}
	}
	if err := w.story.Add(row); err != nil {
		w.fail(row.Seq, "%v", err)
	}
	if row.Event == "verdict" {
		told.Name, told.Agent, told.Delegation = row.Action, row.Agent, row.Delegation
	}
	switch row.Event {
	case "verdict", "request.edited", "request.renewed":
		told.Digest, told.ContentSeq, told.Approved = row.Digest, row.Seq, false
		// An action that is renewed in the dead letter keeps the answers of its settled request.
		if w.lapsed = to != action.Held; !w.lapsed {
			w.approvers = nil
		}
	case "request.reopened":
		if w.lapsed {
			w.approvers = nil
		}
		told.Approved, w.lapsed = false, false
	case "request.answered":
		if answer := row.Details["answer"] + " " + strings.TrimPrefix(row.Actor, "person:"); !slices.Contains(w.approvers, answer) {
			w.approvers = append(w.approvers, answer)
		}
		told.Approved = told.Approved || to == action.Queued
	case "dead_letter.retried":
		told.Approved = true
	case "action.erased":
		told.Erased = true
	}
	told.State, told.Attempts = action.State(w.story.State), w.story.Attempts
}

func (w *witness) conclude() *Mismatch {
	if err := w.story.End(); err != nil {
		w.fail(w.last, "%v", err)
	}
	if w.stored != w.told {
		w.fail(w.last, "is stored as %+v, but its rows say %+v", w.stored, w.told)
	}
	if w.missing != 0 && !w.told.Erased {
		w.fail(w.missing, "has lost the payload of row %d, and no row records an erasure", w.missing)
	}
	if w.outcome != 0 {
		w.fail(w.last, "shows the outcome of row %d, which is not its own", w.outcome)
	}
	for _, answer := range w.answers {
		if !slices.Contains(w.approvers, answer.Answer+" "+answer.By) {
			w.fail(w.last, "has an answer from %s that is in no row", answer.By)
		}
	}
	return w.found
}

// CrossExamine checks every action and payload against the trail, and returns the first mismatch, or nil. Each query
// sees whole actions as of one instant, so the server can go on working.
func (r *Reader) CrossExamine() (*Mismatch, error) {
	for after := ""; ; {
		witnesses, err := r.witnesses(after)
		if err != nil {
			return nil, err
		}
		if len(witnesses) == 0 {
			return r.missingAction()
		}
		for _, w := range witnesses {
			if after = w.id; w.conclude() != nil {
				return w.found, nil
			}
		}
	}
}

func (r *Reader) witnesses(after string) (all []*witness, err error) {
	const next = `FROM (SELECT * FROM actions WHERE id > ? AND workspace || '' = ? ORDER BY id LIMIT ?) AS a`
	sizes, err := selectAll(r.ctx, r.q, scanValue[int], sizeColumns+next+` ORDER BY a.id`, after, r.Workspace, 200)
	if err != nil || len(sizes) == 0 {
		return nil, err
	}
	count, _ := firstWithin(sizes, paging.MaxBytes)
	err = r.q.Query(r.long(), `SELECT a.id, a.name, a.agent, a.delegation, a.digest, a.state, a.content_seq, a.attempts, a.approved, a.remains <> '',
			a.outcome_seq, r.answers, t.body, COALESCE(p.body, ''), COALESCE(p.masked, '')
		`+next+`
		LEFT JOIN requests r ON r.id = a.id LEFT JOIN trail t ON t.trace_id = a.id
		LEFT JOIN payloads p ON p.workspace = t.workspace AND p.seq = t.seq ORDER BY a.id, t.seq`, []any{after, r.Workspace, count}, func(row sqldb.Row) error {
		var (
			w               witness
			told            trail.Row
			payload, masked string
		)
		s := &w.stored
		if err := row.Scan(&w.id, &s.Name, &s.Agent, &s.Delegation, &s.Digest, &s.State, &s.ContentSeq, &s.Attempts, &s.Approved, &s.Erased,
			&w.outcome, jsonOf(&w.answers), jsonOf(&told), &payload, &masked); err != nil {
			return err
		}
		if len(all) == 0 || all[len(all)-1].id != w.id {
			all = append(all, &w)
		}
		all[len(all)-1].hear(told, payload, masked)
		return nil
	})
	return all, err
}

func (r *Reader) missingAction() (*Mismatch, error) {
	seq, found, err := selectOne(r.long(), r.q, scanValue[int64], `SELECT seq FROM trail t WHERE workspace = ? AND trace_id <> ''
		AND NOT EXISTS (SELECT 1 FROM actions WHERE id = t.trace_id AND workspace = t.workspace) ORDER BY seq LIMIT 1`, r.Workspace)
	if err != nil || !found {
		return nil, err
	}
	return &Mismatch{seq, fmt.Sprintf("the action of row %d is gone from the database", seq)}, nil
}
