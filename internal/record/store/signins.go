package store

import (
	"context"
	"strconv"
	"time"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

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
