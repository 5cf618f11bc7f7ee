package notify

import (
	"cmp"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// A notice to people lists at most maxLines reasons. Each, and its headline, is clipped to maxLineBytes.
const (
	maxLines     = 50
	maxLineBytes = 4 << 10
)

// outdated reports whether a notice is about a request that has been settled, or a stopped action that has moved on.
func outdated(notice store.Notice, a *store.Action) bool {
	if notice.Data.Kind == store.ActionStopped {
		return a.State != notice.Data.State
	}
	return a.State != action.Held
}

func oneLine(text string) string { return safetext.Escape(safetext.Clip(text, maxLineBytes)) }

// message is what a notice says. The zero value means that it is no longer to be sent.
type message struct {
	headline string
	lines    []string
}

// loadMessage reads a notice's action, and composes the notice if it is still current and wanted says so. One is read at a time, since
// an action can be large.
func (n *Notifier) loadMessage(view *store.Reader, current store.Policy, notice store.Notice, wanted func(*store.Action) (bool, error)) (m message, err error) {
	n.composing.Lock()
	defer n.composing.Unlock()
	a, err := view.Action(notice.Data.TraceID)
	if err != nil || outdated(notice, a) {
		return m, err
	}
	if is, err := wanted(a); err != nil || !is {
		return m, err
	}
	m.headline, m.lines = compose(current, notice, a)
	return m, nil
}

// compose says in a headline and some lines what a notice is about. Each is one line, whatever the agent wrote.
func compose(current store.Policy, notice store.Notice, a *store.Action) (headline string, lines []string) {
	content := store.Content{Facts: action.Facts{Summary: a.Content.Facts.Summary}, Verdict: a.Content.Verdict}.Masked(a.Mask(current.File))
	summary := oneLine(cmp.Or(content.Facts.Summary, a.Name))
	if notice.Data.Kind == store.ActionStopped {
		return "Stopped after approval: " + summary, []string{safetext.Escape(notice.Data.Message)}
	}
	headline = a.Agent + " asks: " + summary
	if notice.Event == workspace.RequestEscalated {
		headline = "Still waiting. " + headline
	}
	for _, match := range content.Verdict.Matched {
		if !match.Shadow && len(lines) < maxLines {
			lines = append(lines, "- "+oneLine(match.Detail))
		}
	}
	return headline, append(lines, "", "Nothing happens unless a person approves by "+a.Request.ExpiresAt.In(current.Location).Format("Mon 2 Jan, 15:04 MST")+".")
}
