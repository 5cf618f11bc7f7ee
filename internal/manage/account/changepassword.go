package account

import (
	"cmp"
	"context"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// PasswordChange asks for a new password.
type PasswordChange struct {
	Current string `json:"current"`
	New     string `json:"new"`
}

// errWrongCurrent is not Unauthenticated, which would say that the session has ended.
var errWrongCurrent = fault.New(fault.Invalid, "the current password is wrong, so nothing was changed: type it again, or ask an owner for a reset link")

// ChangePassword changes the person's password in their workspace, and ends their other sessions and any reset link.
func (s *Service) ChangePassword(ctx context.Context, by identity.Person, change PasswordChange) error {
	if err := checkPassword(change.New); err != nil {
		return err
	}
	before, err := s.store.Password(ctx, by.Workspace, by.ID)
	if err != nil {
		return err
	}
	var hash string
	if err := s.inSlot(ctx, func() (err error) {
		if err = s.checkCurrent(by, before, change.Current); err == nil {
			hash, err = s.hasher.hash(change.New)
		}
		return err
	}); err != nil {
		return err
	}
	return s.store.WriteAs(ctx, by, identity.Auditor, func(tx *store.Tx) error {
		person, err := tx.Person(by.ID)
		if err != nil {
			return err
		}
		if current, err := tx.Password(by.ID); err != nil || current != before {
			return cmp.Or[error](err, errWrongCurrent)
		}
		if err := tx.RevokeOtherSessions(by); err != nil {
			return err
		}
		if err := tx.RevokeAll(by.ID, identity.Invite); err != nil {
			return err
		}
		return tx.SaveLogin(by.Actor(), "person.password_changed", store.Login{PersonRecord: person, Password: hash, PasswordAt: tx.Now})
	})
}

func (s *Service) checkCurrent(by identity.Person, stored, typed string) error {
	// Tries count by account, not address, so that someone else's guesses at signing in cannot delay the change.
	if err := s.throttle.begin(by.ID, s.store.Now()); err != nil {
		s.failures.count(store.SignInFailure{Workspace: by.Workspace, Email: by.Email, Cause: causeThrottled}, s.store.Now())
		return err
	}
	if !s.hasher.matches(stored, typed) {
		s.failures.count(store.SignInFailure{Workspace: by.Workspace, Email: by.Email, Cause: causeWrongCurrent}, s.store.Now())
		return errWrongCurrent
	}
	s.throttle.clear(by.ID)
	return nil
}
