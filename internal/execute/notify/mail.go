package notify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// sendMail mails one person about an action, unless that no longer concerns them.
func (n *Notifier) sendMail(ctx context.Context, view *store.Reader, current store.Policy, _ string, notice store.Notice) (delivery, error) {
	spec := current.Connectors[current.Notify.Email]
	m, err := n.loadMessage(view, current, notice, func(a *store.Action) (bool, error) { return isForRecipient(view, notice, a) })
	if err != nil || spec == nil || m.headline == "" {
		return delivery{}, err
	}
	invitation := "Read it and answer here:"
	if notice.Data.Kind == store.ActionStopped {
		invitation = "Read it here:"
	}
	return n.sendThrough(ctx, view.Workspace, spec, connector.Call{TraceID: notice.ID, Operation: "send", To: []string{notice.To}}, map[string]string{
		"to":      notice.To,
		"subject": fmt.Sprintf("[%s] %s", safetext.Escape(current.Name), m.headline),
		"body":    m.headline + "\n\n" + strings.Join(m.lines, "\n") + "\n\n" + invitation + "\n" + notice.Data.URL + "\n",
	})
}

// isForRecipient reports whether a mail's recipient can still see the action, and for a request whether it waits for their answer.
func isForRecipient(view *store.Reader, notice store.Notice, a *store.Action) (bool, error) {
	if notice.Data.Kind == store.ActionStopped {
		return view.CanSee(notice.To, a)
	}
	routing, candidates, err := decide.Routing(view, a)
	concerned := candidates.Approvers
	if routing.Unapprovable {
		concerned = candidates.Deciders
	}
	return slices.Contains(concerned(routing), notice.To) && !a.Request.ApprovedBy(notice.To), err
}
