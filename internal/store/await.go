package store

import (
	"context"
	"time"
)

const (
	// lookAgain bounds the delay when a signal from another node is lost.
	lookAgain = 10 * time.Second
	// maxAwaiting bounds the calls that wait on one node. Beyond it they are answered at once.
	maxAwaiting = 20_000
)

// EndWaits ends every wait, now and from now on. It is for shutting down.
func (s *Store) EndWaits() { s.endWaits() }

// Await returns the action once it is final, or else as it was last seen: a wait that runs out is not a refusal.
func (s AgentStore) Await(ctx context.Context, workspace string, a *Action, wait time.Duration) *Action {
	defer s.store.awaiting.Add(-1)
	if s.store.awaiting.Add(1) > maxAwaiting || wait <= 0 || a.State.Final() {
		return a
	}
	finished, stop := s.store.Watch(Signal{Kind: ActionFinished, Workspace: workspace, Name: a.ID})
	defer stop()
	deadline := time.NewTimer(wait)
	defer deadline.Stop()
	for last := false; ; {
		if latest, err := s.Read(ctx, workspace).Action(a.ID); err == nil {
			a = latest
		}
		if last || a.State.Final() {
			return a
		}
		select {
		case <-finished:
		case <-time.After(lookAgain):
		case <-deadline.C:
			last = true
		case <-s.store.waits.Done():
			last = true
		case <-ctx.Done():
			return a
		}
	}
}
