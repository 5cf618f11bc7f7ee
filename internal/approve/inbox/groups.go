package inbox

import (
	"context"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Group is what one delegation has waiting, in the order proposed.
type Group struct {
	Delegation store.Delegation
	Requests   paging.List[Card]
	Tasks      paging.List[Task]
}

// Groups returns a page of the delegations that wait, the longest first, with the first page of what each has.
func (in *Inbox) Groups(ctx context.Context, caller identity.Caller, page, each paging.Query) (groups paging.List[Group], err error) {
	in.rerouteForMember(ctx, caller)
	view, err := in.Store.ReadAs(ctx, caller)
	if err != nil {
		return groups, err
	}
	waiting, err := view.Waiting()
	if err != nil {
		return groups, err
	}
	ids, err := paging.Of(waiting, page)
	if err != nil {
		return groups, err
	}
	// One delegation's large requests do not push the others off the page.
	builder := newCardBuilder(view)
	groups.Next, each.Bytes = ids.Next, page.ByteLimit()/(2*page.Size())
	for i, id := range ids.Items {
		if view.Loaded() > page.ByteLimit() {
			skipped, err := page.Position(0)
			groups.Next = paging.At(skipped + int64(i))
			return groups, err
		}
		group, err := builder.group(id, each)
		if err != nil {
			return groups, err
		}
		groups.Items = append(groups.Items, group)
	}
	return groups, nil
}

// Group returns a page of what one delegation has waiting.
func (in *Inbox) Group(ctx context.Context, caller identity.Caller, delegation string, page paging.Query) (Group, error) {
	return read(ctx, in, caller, func(view *store.Reader) (Group, error) { return newCardBuilder(view).group(delegation, page) })
}

func (b *cardBuilder) group(id string, page paging.Query) (group Group, err error) {
	if group.Delegation, err = b.view.DelegationAsking(id); err != nil {
		return group, err
	}
	held, err := b.view.OpenRequestsOf(group.Delegation, page)
	if err != nil {
		return group, err
	}
	if group.Requests, err = paging.Map(held, b.card); err != nil {
		return group, err
	}
	filed, err := b.view.OpenTasksOf(group.Delegation, paging.Query{Limit: page.Limit, Bytes: page.Bytes})
	if err != nil {
		return group, err
	}
	group.Tasks, err = paging.Map(filed, taskOf)
	return group, err
}
