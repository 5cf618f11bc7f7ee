package store

import (
	"context"
	"encoding/hex"
	"time"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

const (
	// A person's latest forms are kept, and fewer of the large ones.
	formsKept      = 100
	largeFormsKept = 5
	largeFormBytes = 256 << 10
)

// Form is what is kept of a form that a person sent. It changes nothing that the trail vouches for, so it is written
// without the workspace's lock.
type Form struct {
	ID, Workspace, Person, Kind string
	// Sender tells apart two requests that brought the same form.
	Sender               string
	CreatedAt, ExpiresAt time.Time
	// Mentions holds the ids of the actions that it may show.
	Mentions string
	Sealed   []byte
}

const insertForm = `INSERT INTO forms (id, workspace, person, kind, sender, created_at, expires_at, mentions, sealed)
	VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) `

func (f Form) values() []any {
	return []any{f.ID, f.Workspace, f.Person, f.Kind, f.Sender, micros(f.CreatedAt), micros(f.ExpiresAt), f.Mentions, append([]byte{}, f.Sealed...)}
}

// AddForm stores a form, unless one with its id is there.
func (s *Store) AddForm(ctx context.Context, f Form) error {
	return s.commitAlone(ctx, statement{`DELETE FROM forms WHERE expires_at <= ?`, []any{micros(s.Now())}}, statement{insertForm + `DO NOTHING`, f.values()})
}

// SaveForm stores a form in the place of any with its id, and drops the person's oldest.
func (s *Store) SaveForm(ctx context.Context, f Form) error {
	prune := func(overBytes, keep int) statement {
		const theirs = `workspace = ? AND person = ? AND LENGTH(sealed) > ?`
		return statement{`DELETE FROM forms WHERE ` + theirs + ` AND id NOT IN (SELECT id FROM forms WHERE ` + theirs + ` ORDER BY created_at DESC LIMIT ?)`,
			[]any{f.Workspace, f.Person, overBytes, f.Workspace, f.Person, overBytes, keep}}
	}
	return s.commitAlone(ctx, statement{insertForm + `DO UPDATE SET expires_at = excluded.expires_at, mentions = excluded.mentions, sealed = excluded.sealed`, f.values()},
		prune(0, formsKept), prune(largeFormBytes, largeFormsKept))
}

// Form returns a person's form, if it is still kept.
func (r *Reader) Form(person, id string) (Form, bool, error) {
	return selectOne(r.ctx, r.q, func(row sqldb.Row, f *Form) error {
		return row.Scan(&f.Sender, asTime{&f.CreatedAt}, &f.Sealed)
	}, `SELECT sender, created_at, sealed FROM forms WHERE id = ? AND workspace = ? AND person = ? AND expires_at > ?`, id, r.Workspace, person, micros(r.Now))
}

// FormTicket returns a value that only a page drawn for the person can hold.
func (r *Reader) FormTicket(person string) (string, error) {
	ticket, err := r.keyed("form ticket", person)
	return hex.EncodeToString(ticket), err
}
