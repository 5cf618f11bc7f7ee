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

// Await returns the action once it is final, or else as it was last seen: a wait that runs out is not a refusal. fresh
// says that the caller has only just committed it.
func (s AgentStore) Await(ctx context.Context, workspace string, a *Action, fresh bool, wait time.Duration) *Action {
	defer s.store.awaiting.Add(-1)
	if s.store.awaiting.Add(1) > maxAwaiting || wait <= 0 || a.State.Final() {
		return a
	}
	finished, stop := s.store.Watch(Signal{Kind: ActionFinished, Workspace: workspace, Name: a.ID})
	defer stop()
	// It may have finished before the watch began. For a fresh action that is unlikely, so the look can wait.
	var firstLook time.Duration
	if fresh {
		firstLook = 250 * time.Millisecond
	}
	deadline, look := time.NewTimer(wait), time.NewTimer(firstLook)
	defer deadline.Stop()
	defer look.Stop()
	for last := false; !last && !a.State.Final(); look.Reset(lookAgain) {
		select {
		case done := <-finished:
			if done != nil {
				return done
			}
		case <-look.C:
		case <-deadline.C:
			last = true
		case <-s.store.waits.Done():
			last = true
		case <-ctx.Done():
			return a
		}
		if latest, err := s.Read(ctx, workspace).Action(a.ID); err == nil {
			a = latest
		}
	}
	return a
}
