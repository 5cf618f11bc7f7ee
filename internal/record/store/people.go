package store

import (
	"context"
	"strconv"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// PersonRecord is an account with the hash of its password, which is empty until the invitation is accepted. Each
// workspace keeps its own, so that an invitation to one can never open another.
type PersonRecord struct {
	identity.Account
	Password string
	// PasswordAt is when the password was chosen, where that is known.
	PasswordAt time.Time
}

const selectPeople = `SELECT workspace, id, email, role, operator, password, password_at FROM people WHERE `

func scanPerson(row scanner) (p PersonRecord, err error) {
	err = row.Scan(&p.Workspace, &p.ID, &p.Email, &p.Role, &p.Operator, &p.Password, asTime{&p.PasswordAt})
	return p, err
}

// PeopleByEmail finds a person's accounts in every workspace, for signing in.
func (s *Store) PeopleByEmail(ctx context.Context, email string) ([]PersonRecord, error) {
	return selectAll(ctx, s.db, scanPerson, selectPeople+`email = ? ORDER BY workspace`, email)
}

// Operator finds the operator of longest standing. Of their accounts it gives the one whose password is the latest.
func (s *Store) Operator(ctx context.Context) (PersonRecord, bool, error) {
	return selectOne(ctx, s.db, scanPerson, selectPeople+`operator AND email =
		(SELECT email FROM people WHERE operator AND role IN ('admin', 'owner') AND password <> ? ORDER BY id LIMIT 1)
		AND password <> ? ORDER BY password_at DESC, id LIMIT 1`, EndedPassword, EndedPassword)
}

// People lists the workspace's people by address.
func (r *Reader) People() ([]PersonRecord, error) {
	if r.memo.people == nil {
		people, err := selectAll(r.ctx, r.q, scanPerson, selectPeople+`workspace = ? ORDER BY email`, r.Workspace)
		if err != nil {
			return nil, err
		}
		r.memo.people = people
	}
	return r.memo.people, nil
}

// Person returns the person with that id or address.
func (r *Reader) Person(idOrEmail string) (PersonRecord, error) {
	person, found, err := selectOne(r.ctx, r.q, scanPerson, selectPeople+`workspace = ? AND (id = ? OR email = ?)`,
		r.Workspace, idOrEmail, idOrEmail)
	if err == nil && !found {
		return person, fault.New(fault.NotFound, "this workspace has no person %q", idOrEmail)
	}
	return person, err
}

// SavePerson adds or changes a person, and records it as the given event.
func (tx *Tx) SavePerson(actor, event string, p PersonRecord) error {
	tx.memo.people, tx.memo.delegations = nil, nil
	if err := tx.exec(`INSERT INTO people (workspace, id, email, role, operator, password, password_at) VALUES (?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET role = excluded.role, operator = excluded.operator, password = excluded.password, password_at = excluded.password_at`,
		tx.Workspace, p.ID, p.Email, string(p.Role), p.Operator, p.Password, micros(p.PasswordAt)); err != nil {
		return err
	}
	if err := tx.peopleChanged(); err != nil {
		return err
	}
	return tx.record(trail.Row{Event: event, Actor: actor, Subject: p.Email,
		Details: map[string]string{"role": string(p.Role), "operator": strconv.FormatBool(p.Operator)}})
}

// RemovePerson removes a person with their sessions, tokens and invitation, and pauses their delegations.
func (tx *Tx) RemovePerson(actor string, p PersonRecord) error {
	tx.memo.people, tx.memo.delegations = nil, nil
	if err := tx.update(`DELETE FROM people WHERE workspace = ? AND id = ?`, tx.Workspace, p.ID); err != nil {
		return err
	}
	if err := tx.exec(`DELETE FROM credentials WHERE workspace = ? AND owner = ?`, tx.Workspace, p.ID); err != nil {
		return err
	}
	if err := tx.record(trail.Row{Event: "person.removed", Actor: actor, Subject: p.Email}); err != nil {
		return err
	}
	if err := tx.peopleChanged(); err != nil {
		return err
	}
	return tx.PauseDelegationsOf(p.ID)
}

// checkCaller refuses a caller whose role, standing as operator, session or token has gone since they were identified.
func (tx *Tx) checkCaller(caller identity.Caller) error {
	by := caller.Principal()
	now, err := tx.Person(by.ID)
	if fault.Is(err, fault.NotFound) || err == nil && (now.Role != by.Role || by.Operator && !now.Operator) {
		return fault.New(fault.Forbidden, "your role has just changed: try again")
	} else if err != nil {
		return err
	}
	var credential string
	switch caller := caller.(type) {
	case identity.Person:
		credential = caller.Session
	case identity.Token:
		credential = caller.ID
	}
	if credential == "" {
		return nil
	}
	_, found, err := selectOne(tx.ctx, tx.q, scanValue[string], `SELECT id FROM credentials WHERE workspace = ? AND owner = ? AND id = ?`,
		tx.Workspace, by.ID, credential)
	if err == nil && !found {
		return errDeadCredential
	}
	return err
}
