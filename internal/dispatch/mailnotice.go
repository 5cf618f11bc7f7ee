package dispatch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/dispatch/internal/connector"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/visible"
)

// sendMail tells one person of a request, unless it has been settled meanwhile or is no longer theirs to answer.
func (d *Dispatcher) sendMail(ctx context.Context, view *store.Reader, current store.Policy, _ string, notice store.Notice) (delivery, error) {
	spec := current.Connectors[current.Notify.Email]
	a, err := view.Action(notice.News.TraceID)
	if err != nil || spec == nil || a.State != action.Held {
		return delivery{}, err
	}
	panel, err := view.Panel(a)
	if err != nil || !slices.Contains(panel.Deciders(a.Request.Routing), notice.To) || a.Request.ApprovedBy(notice.To) {
		return delivery{}, err
	}
	headline, lines := wording(current, notice, a)
	parameters, err := json.Marshal(map[string]string{
		"to":      notice.To,
		"subject": fmt.Sprintf("[%s] %s", visible.Escape(current.Name), headline),
		"body":    headline + "\n\n" + strings.Join(lines, "\n") + "\n\nRead it and answer here:\n" + notice.News.URL + "\n",
	})
	if err != nil {
		return delivery{}, err
	}
	return d.sendThrough(ctx, view.Workspace, spec, connector.Call{TraceID: notice.ID, Operation: "send", Parameters: parameters, To: []string{notice.To}}), nil
}
