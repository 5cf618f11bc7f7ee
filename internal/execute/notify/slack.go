package notify

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// slackPreviewRunes is the most that Slack shows of one text.
const slackPreviewRunes = 3000

// sendSlack posts to a channel about a request or a stopped action.
func (n *Notifier) sendSlack(ctx context.Context, view *store.Reader, current store.Policy, _ string, notice store.Notice) (delivery, error) {
	to := current.Notify.Slack
	spec := current.Connectors[to.Connector]
	m, err := n.loadMessage(view, current, notice, func(*store.Action) (bool, error) { return true, nil })
	if err != nil || spec == nil || m.headline == "" {
		return delivery{}, err
	}
	preview, link := []rune(m.headline+"\n"+strings.Join(m.lines, "\n")), "\n"+notice.Data.URL
	const mark = "… (clipped)"
	if limit := max(slackPreviewRunes-utf8.RuneCountInString(link+mark), 0); len(preview) > limit {
		preview = append(preview[:limit], []rune(mark)...)
	}
	call := connector.Call{TraceID: notice.ID, Operation: "post", To: []string{to.Channel}}
	return n.sendThrough(ctx, view.Workspace, spec, call, map[string]string{"channel": to.Channel, "text": string(preview) + link})
}
