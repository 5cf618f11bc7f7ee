package account

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// A node writes failureBurst rows about failed sign-ins at once, and then one each failureEvery, whatever is sent to it.
const (
	failureBurst = 20
	failureEvery = time.Minute
)

// Why a sign-in failed, as the trail and the log give it.
const (
	causeWrongPassword  = "wrong_password"
	causeWrongCurrent   = "wrong_current_password"
	causeUnknownAddress = "unknown_address"
	causeThrottled      = "throttled"
)

// failureLog counts failed sign-ins until they are written. A caller never waits for the writing, so its time says
// nothing of the address. The keys hold no text from a caller, so the accounts that exist bound their number.
type failureLog struct {
	log     *slog.Logger
	rows    *rate.Limiter
	mu      sync.Mutex
	pending map[store.SignInFailure]tally
}

type tally struct {
	count int
	since time.Time
}

func newFailureLog(log *slog.Logger) *failureLog {
	return &failureLog{log: log, rows: rate.NewLimiter(rate.Every(failureEvery), failureBurst), pending: map[store.SignInFailure]tally{}}
}

func (f *failureLog) count(failure store.SignInFailure, now time.Time) { f.add(failure, tally{1, now}) }

func (f *failureLog) add(failure store.SignInFailure, more tally) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if earlier, found := f.pending[failure]; found {
		more = tally{earlier.count + more.count, slices.MinFunc([]time.Time{earlier.since, more.since}, time.Time.Compare)}
	}
	f.pending[failure] = more
}

// oldestFirst orders the failures, so that a flood at one account does not keep another's from being written.
func (f *failureLog) oldestFirst() []store.SignInFailure {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.SortedFunc(maps.Keys(f.pending), func(a, b store.SignInFailure) int { return f.pending[a].since.Compare(f.pending[b].since) })
}

func (f *failureLog) take(failure store.SignInFailure) tally {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer delete(f.pending, failure)
	return f.pending[failure]
}

// failSignIn counts a failure against each account that was tried, and returns the refusal. One at an unknown address
// belongs to the workspace that it named, or to the only one, or else to none.
func (s *Service) failSignIn(ctx context.Context, named string, tried []store.Login, refusal error) error {
	// This is read for every failure, to take the same time, and even if the caller has hung up.
	workspaces, err := s.store.Workspaces(context.WithoutCancel(ctx))
	now, cause := s.store.Now(), causeWrongPassword
	if fault.Is(refusal, fault.RateLimited) {
		cause = causeThrottled
	}
	for _, account := range tried {
		s.failures.count(store.SignInFailure{Workspace: account.Workspace, Email: account.Email, Cause: cause}, now)
	}
	if len(tried) == 0 {
		unknown := store.SignInFailure{Cause: causeUnknownAddress}
		if len(workspaces) == 1 {
			unknown.Workspace = workspaces[0]
		} else if slices.Contains(workspaces, named) {
			unknown.Workspace = named
		}
		s.failures.count(unknown, now)
	}
	if err != nil {
		return err
	}
	return refusal
}

// RecordFailures writes as many of the counted failures as the limit allows. The rest go on counting.
func (s *Service) RecordFailures(ctx context.Context) (err error) {
	for _, failure := range s.failures.oldestFirst() {
		if !s.failures.rows.AllowN(s.store.Now(), 1) {
			break
		}
		err = errors.Join(err, s.recordFailure(ctx, failure))
	}
	return err
}

// FlushFailures writes all that are left, when the node stops.
func (s *Service) FlushFailures(ctx context.Context) {
	for _, failure := range s.failures.oldestFirst() {
		if err := s.recordFailure(ctx, failure); err != nil {
			s.failures.log.Error("cannot record failed sign-ins", "error", err)
			return
		}
	}
}

func (s *Service) recordFailure(ctx context.Context, failure store.SignInFailure) error {
	counted := s.failures.take(failure)
	if failure.Workspace != "" {
		if err := s.store.RecordSignInFailures(ctx, failure, counted.count, counted.since); err != nil {
			s.failures.add(failure, counted)
			return err
		}
	}
	s.failures.log.Warn("failed sign-in", "workspace", failure.Workspace, "email", failure.Email, "cause", failure.Cause, "count", counted.count)
	return nil
}
