package store

import (
	"context"
	"strconv"
	"time"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// Login is a person with their password. Only a [Store] and a [Tx] give one, so the agents' side cannot read it.
type Login struct {
	PersonRecord
	// Password is the hash. It is empty until they join, and after a restore.
	Password string
	// PasswordAt is when the password was chosen, where that is known.
	PasswordAt time.Time
}

const (
	selectLogins = `SELECT ` + personColumns + `, password, password_at FROM people WHERE `
	endPasswords = `UPDATE people SET password = '', password_at = 0 WHERE workspace = ?`
)

func scanLogin(row sqldb.Row, l *Login) error {
	return row.Scan(append(l.columns(), &l.Password, asTime{&l.PasswordAt})...)
}

// Logins finds a person's accounts in every workspace. Each has its own password, so that an invitation to one can
// never open another.
func (s *Store) Logins(ctx context.Context, email string) ([]Login, error) {
	return selectAll(ctx, s.db, scanLogin, selectLogins+`email = ? ORDER BY workspace`, email)
}

// Operator finds the earliest operator whose password no restore has ended, in the account whose password is the latest.
func (s *Store) Operator(ctx context.Context) (Login, bool, error) {
	const usable = `operator AND NOT (joined AND password = '')`
	return selectOne(ctx, s.db, scanLogin, selectLogins+usable+` AND email =
		(SELECT email FROM people WHERE `+usable+` AND role IN ('admin', 'owner') ORDER BY id LIMIT 1) ORDER BY password_at DESC, id LIMIT 1`)
}

// Password returns the hash of a person's password, which is empty if they have none or have been removed.
func (s *Store) Password(ctx context.Context, workspace, id string) (string, error) {
	return passwordOf(s.Read(ctx, workspace), id)
}

// Password is [Store.Password] under the lock.
func (tx *Tx) Password(id string) (string, error) { return passwordOf(&tx.Reader, id) }

func passwordOf(r *Reader, id string) (string, error) {
	login, _, err := selectOne(r.ctx, r.q, scanLogin, selectLogins+`workspace = ? AND id = ?`, r.Workspace, id)
	return login.Password, err
}

// SaveLogin is [Tx.SavePerson] with a new password.
func (tx *Tx) SaveLogin(actor, event string, l Login) error {
	if err := tx.SavePerson(actor, event, l.PersonRecord); err != nil {
		return err
	}
	return tx.update(`UPDATE people SET password = ?, password_at = ? WHERE workspace = ? AND id = ?`, l.Password, micros(l.PasswordAt), tx.Workspace, l.ID)
}

// SignInFailure is one way of failing to sign in to one account.
type SignInFailure struct {
	Workspace string
	// Email is empty unless the workspace has a person with that address.
	Email string
	Cause string
}

// RecordSignInFailures writes one row for count failures, the first of which was at since. It queues with the agents'
// changes, so that nobody without a credential gets ahead of the kill switch.
func (s *Store) RecordSignInFailures(ctx context.Context, failure SignInFailure, count int, since time.Time) error {
	return s.ForAgents().Write(ctx, failure.Workspace, func(tx *AgentTx) error {
		return tx.record(trail.Row{Event: "person.sign_in_failed", Actor: identity.Gateway, Subject: failure.Email,
			Details: map[string]string{"cause": failure.Cause, "count": strconv.Itoa(count), "since": trail.Time(since)}})
	})
}
