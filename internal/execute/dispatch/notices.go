package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const (
	noticeTimeout = 20 * time.Second
	// noticePacing is the age up to which a notice is sent again just when its receiver asks, without using up a try.
	noticePacing = time.Hour
	// A notice to people has so many reasons, and it and its headline are of this length.
	maxNoticeLines     = 50
	maxNoticeLineBytes = 4 << 10
)

// noticeSchedule is the wait after each failed try, as Standard Webhooks suggests.
var noticeSchedule = []time.Duration{
	5 * time.Second, 5 * time.Minute, 30 * time.Minute, 2 * time.Hour, 5 * time.Hour, 10 * time.Hour, 14 * time.Hour, 20 * time.Hour, 24 * time.Hour,
}

// delivery is what came of sending a notice. The zero value means that nothing is left to do.
type delivery struct {
	connector.Answer
	failed bool
	// final says that another try would not help, and gone that the receiver wants no more notices at all.
	final, gone bool
}

// claimNotices leases notices. Unlike an action, a notice whose lease runs out is simply sent again.
func (d *Dispatcher) claimNotices(lane store.Queue, _ *lane, room roomFunc) (jobs []job, more bool, err error) {
	var (
		notices []store.Notice
		claimed store.Point
	)
	err = d.store.WriteWanting(d.recording, lane.Workspace, store.Want{For: lane.Name}, func(tx *store.Tx) error {
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		limit := room(current)
		notices, err = tx.ClaimNotices(lane.Name, limit, noticeTimeout+leaseGrace)
		more, claimed = len(notices) == limit, tx.PointAfter()
		return err
	})
	if err == nil && len(notices) > 0 {
		err = d.store.Mark(d.recording, lane.Workspace, claimed, false)
	}
	if err != nil {
		return nil, false, err
	}
	for _, notice := range notices {
		jobs = append(jobs, job{id: notice.ID, run: func() {
			if err := d.deliver(lane, notice); err != nil {
				d.log.Error("cannot send a notice", "workspace", lane.Workspace, "trace_id", notice.News.TraceID, "error", err)
			}
		}})
	}
	return jobs, more, nil
}

func (d *Dispatcher) deliver(lane store.Queue, notice store.Notice) error {
	ctx, cancel := context.WithTimeout(context.Background(), noticeTimeout)
	defer cancel()
	view := d.store.Read(ctx, lane.Workspace)
	current, err := view.Policy()
	if err != nil {
		return err
	}
	if notice.News.TraceID != "" {
		notice.News.URL = d.publicURL + "/inbox/" + notice.News.TraceID
	}
	send, channel := d.sendWebhook, describeWebhook(current, lane.Name)
	switch lane.Name {
	case store.EmailChannel:
		send, channel = d.sendMail, "The mail to "+notice.To
	case store.SlackChannel:
		send, channel = d.sendSlack, "A notice to Slack"
	}
	sent := delivery{failed: true, final: true}
	if !notice.Unreadable {
		sent, err = send(ctx, view, current, lane.Name, notice)
	}
	if err != nil {
		// In an outage the lease runs out. Otherwise it counts as a try, so that the notice is given up in the end.
		if !d.store.CanWrite(d.recording, lane.Workspace) {
			return err
		}
		d.log.Error("cannot send a notice", "workspace", lane.Workspace, "trace_id", notice.News.TraceID, "error", err)
		sent = delivery{failed: true}
	}
	if sent.failed {
		d.log.Warn("a notice was not delivered", "workspace", lane.Workspace, "trace_id", notice.News.TraceID, "to", channel,
			"attempt", notice.Attempts, "answer", sent.Outcome.String())
	}
	return d.store.WriteWanting(context.Background(), lane.Workspace, store.Want{For: lane.Name}, func(tx *store.Tx) error {
		if sent.Outcome == connector.NotDone && sent.RetryAfter > 0 && tx.Now.Add(sent.RetryAfter).Before(notice.At.Add(noticePacing)) {
			paced := notice
			paced.Attempts--
			return tx.PostponeNotice(paced, sent.RetryAfter)
		}
		if sent.failed && !sent.final && notice.Attempts <= len(noticeSchedule) {
			return tx.PostponeNotice(notice, max(noticeSchedule[notice.Attempts-1], min(sent.RetryAfter, 24*time.Hour)))
		}
		if err := tx.DropNotice(notice); err != nil || !sent.failed {
			return err
		}
		message := fmt.Sprintf("%s could not be delivered, and was given up.", channel)
		if sent.gone {
			message = channel + " answered 410 Gone, and is off until the workspace file next changes."
			if err := tx.MarkGone(current.Webhooks[webhookOn(current, lane.Name)], current.Version); err != nil {
				return err
			}
		}
		// That one notice was given up must not hide that the webhook is now off.
		return tx.Raise(store.Insight{Kind: store.NoticeFailed, Subject: message, Message: message})
	})
}

// sendThrough sends a notice through one of the workspace's connectors.
func (d *Dispatcher) sendThrough(ctx context.Context, space string, spec *workspace.Connector, call connector.Call) delivery {
	call.Memory = d.notices.Hold()
	defer call.Memory.Release()
	answer := d.call(ctx, space, spec, nil, call)
	return delivery{Answer: answer, failed: answer.Outcome != connector.Done, final: answer.Outcome == connector.Refused || answer.Last}
}

// outdated reports whether a notice tells of a request that has been settled, or a stopped action that has moved on.
func outdated(notice store.Notice, a *store.Action) bool {
	if notice.News.Kind == store.ActionStopped {
		return a.State != notice.News.State
	}
	return a.State != action.Held
}

func noticeLine(text string) string { return safetext.Escape(safetext.Clip(text, maxNoticeLineBytes)) }

// worded is what a notice says. The zero value means that it is no longer to be sent.
type worded struct {
	headline string
	lines    []string
}

// word reads a notice's action, and words the notice if it is still news and wanted says so. One is read at a time, since
// an action can be large.
func (d *Dispatcher) word(view *store.Reader, current store.Policy, notice store.Notice, wanted func(*store.Action) (bool, error)) (w worded, err error) {
	d.wording.Lock()
	defer d.wording.Unlock()
	a, err := view.Action(notice.News.TraceID)
	if err != nil || outdated(notice, a) {
		return w, err
	}
	if is, err := wanted(a); err != nil || !is {
		return w, err
	}
	w.headline, w.lines = wording(current, notice, a)
	return w, nil
}

// wording says in a headline and some lines what a notice is about. Each is one line, whatever the agent wrote.
func wording(current store.Policy, notice store.Notice, a *store.Action) (headline string, lines []string) {
	content := store.Content{Facts: action.Facts{Summary: a.Content.Facts.Summary}, Verdict: a.Content.Verdict}.Masked(a.Mask(current.File))
	summary := noticeLine(cmp.Or(content.Facts.Summary, a.Name))
	if notice.News.Kind == store.ActionStopped {
		return "Stopped after approval: " + summary, []string{safetext.Escape(notice.News.Message)}
	}
	headline = a.Agent + " asks: " + summary
	if notice.Event == workspace.RequestEscalated {
		headline = "Still waiting. " + headline
	}
	for _, match := range content.Verdict.Matched {
		if !match.Shadow && len(lines) < maxNoticeLines {
			lines = append(lines, "- "+noticeLine(match.Detail))
		}
	}
	return headline, append(lines, "", "Nothing happens unless a person approves by "+a.Request.ExpiresAt.In(current.Location).Format("Mon 2 Jan, 15:04 MST")+".")
}
