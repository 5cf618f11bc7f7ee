// Package account manages people: how they sign in, their roles, their invitations and their API tokens.
package account

import (
	"cmp"
	"context"
	"log/slog"
	"net/mail"
	"slices"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const sessionTTL = 12 * time.Hour

// Service manages accounts.
type Service struct {
	store    *store.Store
	hasher   hasher
	slots    *capacity.Pool
	throttle *throttle
	failures *failureLog
}

// New makes the service. passwordKiB is the memory that hashing a new password takes, or 0 for the recommended.
func New(s *store.Store, passwordKiB uint32, log *slog.Logger) *Service {
	// Two passwords are checked at a time, since each takes argon2id's memory, and one for each source.
	slots := &capacity.Pool{What: "turns at checking passwords", Total: 2, Share: 1, Queue: 1024}
	return &Service{store: s, hasher: hasher{cmp.Or(passwordKiB, argonMemoryKiB)}, slots: slots, throttle: newThrottle(maxThrottled), failures: newFailureLog(log)}
}

// SignIn asks for a session.
type SignIn struct {
	Email     string `json:"email"`
	Password  string `json:"password"`
	Workspace string `json:"workspace,omitempty" doc:"Needed if the person has several."`
}

// Session is proof that a person has signed in.
type Session struct {
	Token     string           `json:"token"`
	ExpiresAt time.Time        `json:"expires_at"`
	Person    identity.Account `json:"person"`
	Reset     bool             `json:"reset,omitzero" doc:"True if it began with a reset of the password."`
	Tokens    []Token          `json:"tokens,omitempty" nullable:"false" doc:"After a reset, the person's API tokens, which still work. Revoke any that someone else may have made."`
}

var errWrongPassword = fault.New(fault.Unauthenticated, "the address or the password is wrong")

// SignIn checks a password and starts a session.
func (s *Service) SignIn(ctx context.Context, try SignIn) (session Session, err error) {
	var matched []store.Login
	if err := s.inSlot(ctx, func() (err error) {
		matched, err = s.tryPassword(ctx, try)
		return err
	}); err != nil {
		return session, err
	}
	if len(matched) > 1 {
		var workspaces []string
		for _, person := range matched {
			workspaces = append(workspaces, person.Workspace)
		}
		return session, fault.New(fault.Invalid, "you have several workspaces (%s): name one as workspace", strings.Join(workspaces, ", "))
	}
	err = s.store.WriteForPerson(ctx, matched[0].Workspace, func(tx *store.Tx) error {
		// The password may have been changed, or the person removed, while it was being checked.
		if current, err := tx.Password(matched[0].ID); err != nil || current != matched[0].Password {
			return cmp.Or[error](err, errWrongPassword)
		}
		person, err := tx.Person(matched[0].ID)
		if err != nil {
			return err
		}
		session, err = startSession(tx, person.Account)
		return err
	})
	if fault.Is(err, fault.Unauthenticated) {
		return session, s.failSignIn(ctx, try.Workspace, matched, err)
	}
	return session, err
}

// tryPassword returns the accounts that a sign-in matches, of which there is at least one.
func (s *Service) tryPassword(ctx context.Context, try SignIn) ([]store.Login, error) {
	email, err := parseEmail(try.Email)
	if err != nil {
		return nil, s.failSignIn(ctx, try.Workspace, nil, err)
	}
	accounts, err := s.store.Logins(ctx, email)
	if err != nil {
		return nil, err
	}
	tried := slices.DeleteFunc(slices.Clone(accounts), func(p store.Login) bool { return try.Workspace != "" && p.Workspace != try.Workspace })
	if err := s.throttle.begin(email, s.store.Now()); err != nil {
		return nil, s.failSignIn(ctx, try.Workspace, tried, err)
	}
	matched := s.withPassword(try.Password, tried)
	switch len(matched) {
	case 0:
		return nil, s.failSignIn(ctx, try.Workspace, tried, s.explainWrongPassword(ctx, try.Workspace))
	case len(accounts):
		s.throttle.clear(email)
	default:
		s.throttle.succeeded(email)
	}
	return matched, nil
}

// withPassword returns the accounts that have the password. It takes as long for no account as for one, or for the
// operator's copies of one.
func (s *Service) withPassword(password string, accounts []store.Login) (matched []store.Login) {
	if len(accounts) == 0 {
		s.hasher.matches("", password)
	}
	matches := map[string]bool{}
	for _, account := range accounts {
		if _, checked := matches[account.Password]; !checked {
			matches[account.Password] = s.hasher.matches(account.Password, password)
		}
		if matches[account.Password] {
			matched = append(matched, account)
		}
	}
	return matched
}

func startSession(tx *store.Tx, account identity.Account) (Session, error) {
	credential, token, err := tx.Issue(identity.Person{Account: account}.Actor(), "person.signed_in",
		store.Credential{Kind: identity.Session, Owner: account.ID, ExpiresAt: tx.Now.Add(sessionTTL)})
	return Session{Token: token, ExpiresAt: credential.ExpiresAt, Person: account}, err
}

// SignOut ends the person's session.
func (s *Service) SignOut(ctx context.Context, person identity.Person) error {
	return s.store.WriteForPerson(ctx, person.Workspace, func(tx *store.Tx) error { return tx.Revoke(person.Actor(), "person.signed_out", person.Session) })
}

// Caller returns the person or API token that a credential belongs to, with the role that they have now.
func (s *Service) Caller(ctx context.Context, secret string) (identity.Caller, error) {
	credential, err := s.store.Credential(ctx, secret)
	if err != nil {
		return nil, err
	}
	if credential.Kind != identity.Session && credential.Kind != identity.APIToken {
		return nil, fault.New(fault.Forbidden, "this route is for people: sign in, and call it with that token")
	}
	person, err := s.store.Read(ctx, credential.Workspace).Person(credential.Owner)
	if fault.Is(err, fault.NotFound) {
		return nil, fault.New(fault.Unauthenticated, "this account has been removed")
	} else if err != nil {
		return nil, err
	}
	if credential.Kind == identity.APIToken {
		return identity.Token{ID: credential.ID, Permissions: credential.Permissions, Maker: person.Account}, nil
	}
	return identity.Person{Account: person.Account, Session: credential.ID}, nil
}

// Person is [Service.Caller] for what no token may do.
func (s *Service) Person(ctx context.Context, secret string) (identity.Person, error) {
	caller, err := s.Caller(ctx, secret)
	person, signedIn := caller.(identity.Person)
	if err == nil && !signedIn {
		return person, fault.New(fault.Forbidden, "no API token can do this: a person must sign in")
	}
	return person, err
}

func parseEmail(text string) (string, error) {
	text = strings.TrimSpace(text)
	address, err := mail.ParseAddress(text)
	if err != nil || address.Address != text || len(text) > 254 || fault.CheckLine("email", text, 254) != nil {
		return "", fault.New(fault.Invalid, "email is one plain address, such as ann@example.com")
	}
	return strings.ToLower(text), nil
}
