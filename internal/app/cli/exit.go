package cli

import (
	"errors"
	"fmt"

	"github.com/countersign-gate/countersign/internal/base/fault"
)

const (
	exitYes         = 0
	exitNo          = 1
	exitCouldNotRun = 2
)

// errNo ends a command that has printed its answer, when that answer is no.
var errNo = errors.New("the answer is no")

// reported is an error that the user has been told of already.
type reported struct{ error }

func (r reported) Unwrap() error { return r.error }

func exitCode(err error) int {
	if err == nil {
		return exitYes
	}
	if errors.Is(err, errNo) {
		return exitNo
	}
	for _, no := range []fault.Kind{fault.Forbidden, fault.Conflict, fault.Settled, fault.Changed, fault.Blocked, fault.Stale, fault.KeyReused, fault.Erased} {
		if fault.Is(err, no) {
			return exitNo
		}
	}
	return exitCouldNotRun
}

// report tells the user of an error, unless they know.
func (a *app) report(err error) {
	if _, told := errors.AsType[reported](err); err != nil && !told && !errors.Is(err, errNo) {
		a.stderr.hangingIndent("countersign: ", "  ", err.Error())
	}
}

// answer ends a command that has shown a yes or a no.
func answer(yes bool, shown error) error {
	if shown == nil && !yes {
		return errNo
	}
	return shown
}

// advise adds what to do next to one kind of refusal.
func advise(err error, kind fault.Kind, advice string) error {
	if fault.Is(err, kind) {
		return fmt.Errorf("%w\n%s", err, advice)
	}
	return err
}
