// Package worklimit counts the steps of a computation, and stops one that takes too many. Steps are counted, not timed, so
// the same input always ends the same way. One is some tens of nanoseconds.
package worklimit

import (
	"errors"
	"fmt"
)

// Budget is the steps that a computation may still take. It is for one goroutine. A nil Budget has no limit.
type Budget struct{ left, limit int64 }

// NewBudget returns a budget of so many steps.
func NewBudget(steps int64) *Budget { return &Budget{steps, steps} }

// Spend takes steps before they are made. If there are too few it ends the enclosing [Do], as do all later calls.
func (b *Budget) Spend(steps int) { b.SpendEach(steps, 1) }

// SpendEach is [Budget.Spend] for a product, which may be too large for an int.
func (b *Budget) SpendEach(count, steps int) {
	if b == nil {
		return
	}
	if b.left -= int64(count) * int64(steps); b.left < 0 {
		b.left = -1
		Stop("it takes more than the limit of %d steps", b.limit)
	}
}

// Left returns the steps that remain.
func (b *Budget) Left() int64 { return b.left }

// Exhausted reports whether a computation has run out of steps.
func (b *Budget) Exhausted() bool { return b != nil && b.left < 0 }

// LimitError says which limit a computation reached.
type LimitError struct{ text string }

func (e *LimitError) Error() string { return e.text }

// IsLimit reports whether an error comes from a limit.
func IsLimit(err error) bool {
	_, is := errors.AsType[*LimitError](err)
	return is
}

// Stop ends the enclosing [Do] for a limit other than steps.
func Stop(format string, args ...any) { panic(&LimitError{fmt.Sprintf(format, args...)}) }

// Do runs a computation that spends steps, and returns its error or a [LimitError]. Unwinding, unlike an error, cannot
// be taken for "no match" by the code in between.
func Do(compute func() error) (err error) {
	defer Catch(&err)
	return compute()
}

// Catch makes a function that defers it act as [Do]: reaching a limit returns from it with that error.
func Catch(err *error) {
	if cause := recover(); cause != nil {
		limit, is := cause.(*LimitError)
		if !is {
			panic(cause)
		}
		*err = limit
	}
}
