package account

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const (
	minPasswordRunes = 8
	maxPasswordBytes = 1024

	// OWASP's settings for argon2id. A stored hash names its own, so these can be raised.
	argonMemoryKiB = 19 * 1024
	argonPasses    = 2
	argonKeyBytes  = 32
	argonSettings  = "m=%d,t=%d,p=1"
)

// hasher runs argon2id. For a caller it must do so within [Service.inSlot].
type hasher struct{ memoryKiB uint32 }

func (h hasher) derive(password string, salt []byte, memory, passes uint32) []byte {
	// Keyboards compose the same accented letter in different ways.
	return argon2.IDKey([]byte(norm.NFKC.String(password)), salt, passes, memory, 1, argonKeyBytes)
}

func checkPassword(password string) error {
	if utf8.RuneCountInString(password) < minPasswordRunes || len(password) > maxPasswordBytes {
		return fault.New(fault.Invalid, "a password has at least %d characters and at most %d bytes", minPasswordRunes, maxPasswordBytes)
	}
	return nil
}

// hash checks a new password and returns it as a PHC string.
func (h hasher) hash(password string) (string, error) {
	if err := checkPassword(password); err != nil {
		return "", err
	}
	salt := []byte(rand.Text())
	encode := base64.RawStdEncoding.EncodeToString
	return strings.Join([]string{"", "argon2id", "v=19", fmt.Sprintf(argonSettings, h.memoryKiB, argonPasses),
		encode(salt), encode(h.derive(password, salt, h.memoryKiB, argonPasses))}, "$"), nil
}

// matches takes as long for an account without a password as for one with, so that timing shows nothing.
func (h hasher) matches(stored, password string) bool {
	var memory, passes uint32
	parts := strings.Split(stored, "$")
	if len(parts) != 6 {
		h.derive(password, nil, h.memoryKiB, argonPasses)
		return false
	}
	_, settingsErr := fmt.Sscanf(parts[3], argonSettings, &memory, &passes)
	salt, saltErr := base64.RawStdEncoding.DecodeString(parts[4])
	key, keyErr := base64.RawStdEncoding.DecodeString(parts[5])
	return settingsErr == nil && saltErr == nil && keyErr == nil &&
		subtle.ConstantTimeCompare(key, h.derive(password, salt, memory, passes)) == 1
}

// inSlot runs work that hashes passwords, unless the caller has hung up by the time that it gets a slot.
func (s *Service) inSlot(ctx context.Context, work func() error) error {
	source := capacity.Source(ctx)
	if err := s.slots.Acquire(ctx, source, 1); err != nil {
		return err
	}
	defer s.slots.Release(source, 1)
	if err := ctx.Err(); err != nil {
		return err
	}
	return work()
}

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
