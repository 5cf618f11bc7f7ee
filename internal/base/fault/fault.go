// Package fault holds the errors that are fit to show to a caller. Any other error reveals nothing.
package fault

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Kind says what sort of refusal an error is. Its value is the last part of the problem's `type` on the wire.
type Kind string

// The kinds of refusal.
const (
	Invalid         Kind = "invalid"
	Unauthenticated Kind = "unauthenticated"
	Forbidden       Kind = "forbidden"
	NotFound        Kind = "not_found"
	WrongMethod     Kind = "wrong_method"
	Conflict        Kind = "conflict"
	Settled         Kind = "settled"
	Changed         Kind = "changed"
	Blocked         Kind = "blocked"
	Erased          Kind = "erased"
	Stale           Kind = "stale"
	VersionNeeded   Kind = "version_needed"
	TooLarge        Kind = "too_large"
	KeyReused       Kind = "key_reused"
	RateLimited     Kind = "rate_limited"
	Unavailable     Kind = "unavailable"
)

// Error is a refusal whose message names the cause and the fix.
type Error struct {
	Kind    Kind
	Message string
	// State is the state of the action that the refusal is about, where that helps.
	State      string
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// New makes a refusal.
func New(kind Kind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// WithState adds the action's state to the refusal.
func (e *Error) WithState(state string) *Error {
	e.State = state
	return e
}

// After says when to try again.
func (e *Error) After(wait time.Duration) *Error {
	e.RetryAfter = wait
	return e
}

// Is reports whether err is a refusal of the given kind.
func Is(err error, kind Kind) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Kind == kind
}

// Public returns what a caller may be told of err, and whether that is all of it. Any other error becomes a 503.
func Public(err error) (refusal *Error, whole bool) {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal, true
	}
	return New(Unavailable, "Countersign could not read or write its records. Send the same request again; "+
		"with the same idempotency key nothing happens twice.").After(time.Second), false
}

// CheckLine refuses a label that is empty, too long or more than one line of text.
func CheckLine(field, text string, maxRunes int) error {
	switch {
	case strings.TrimSpace(text) == "":
		return New(Invalid, "%s is empty: give a few words", field)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return New(Invalid, "%s holds a line break or control character: give one line of plain text", field)
	case utf8.RuneCountInString(text) > maxRunes:
		return New(Invalid, "%s is longer than %d characters: shorten it", field, maxRunes)
	}
	return nil
}
