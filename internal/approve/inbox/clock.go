package inbox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// FollowTheClock records, once a minute, whom a rule about the time has begun to ask, so that their lists have the
// request. Calls to it must not overlap.
func (in *Inbox) FollowTheClock(ctx context.Context) error {
	minute := in.Store.Now().Truncate(time.Minute)
	if minute.Equal(in.followed) {
		return nil
	}
	in.followed = minute
	workspaces, err := in.Store.Workspaces(ctx)
	for _, workspace := range workspaces {
		err = errors.Join(err, in.noteAskedByNow(ctx, workspace))
	}
	return err
}

func (in *Inbox) noteAskedByNow(ctx context.Context, workspace string) error {
	view := in.Store.Read(ctx, workspace)
	current, err := view.Policy()
	if err != nil || !slices.ContainsFunc(slices.Collect(maps.Values(current.Actions)), decide.ApproversVaryWithTime) {
		return err
	}
	for cursor := new(""); cursor != nil; {
		open, err := view.OpenRequests(paging.Query{Limit: rerouteBatch, Cursor: *cursor})
		if err != nil {
			return err
		}
		var due []store.Due
		routings := map[string]action.Routing{}
		for _, a := range open.Items {
			if routings[a.ID], _, err = decide.Routing(view, a); err != nil {
				return err
			} else if !routings[a.ID].AsksAs(a.Request.Routing) {
				due = append(due, store.Due{Workspace: workspace, ID: a.ID})
			}
		}
		if err := in.Store.WriteEach(ctx, due, func(tx *store.Tx, a *store.Action) error { return tx.NoteAsked(a, routings[a.ID]) }); err != nil {
			return err
		}
		cursor = open.Next
	}
	return nil
}
