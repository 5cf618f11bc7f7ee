package api_test

import (
	"fmt"
	"io"
	"mime/quotedprintable"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	hookSecret   = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	notifyByMail = "\nnotify: {email: mail}\n"
)

func hookFor(events string) string {
	return "\nwebhooks: [{url: 'SHOP_URL/hook', secret: {env: HOOK_SECRET}, events: [" + events + "]}]\n"
}

func hooked(t *testing.T) *World {
	w := New(t)
	w.Env["HOOK_SECRET"] = hookSecret
	return w
}

// awaitHooks returns the calls once there are n, and checks their signatures.
func awaitHooks(w *World, n int) []Call {
	w.T.Helper()
	Eventually(w.T, fmt.Sprint(n, " webhook calls"), func() bool { return len(w.Shop.Calls("/hook")) >= n })
	verifier, err := standardwebhooks.NewWebhook(hookSecret)
	Must(w.T, err)
	calls := w.Shop.Calls("/hook")
	for _, call := range calls {
		// The library reads the real clock.
		Must(w.T, verifier.VerifyIgnoringTimestamp([]byte(call.Body), call.Header))
	}
	return calls
}

func awaitEmptyOutbox(w *World) {
	w.T.Helper()
	Eventually(w.T, "an empty outbox", func() bool { return len(w.Values(`SELECT id FROM notices`)) == 0 })
}

// awaitMail returns all the mail, decoded, which must be n once the outbox is empty.
func awaitMail(w *World, n int) []Message {
	w.T.Helper()
	awaitEmptyOutbox(w)
	messages := w.Mail.Messages()
	Equal(w.T, "mails", len(messages), n)
	for i, message := range messages {
		head, body, _ := strings.Cut(message.Text, "\r\n\r\n")
		text, err := io.ReadAll(quotedprintable.NewReader(strings.NewReader(body)))
		Must(w.T, err)
		messages[i].Text = head + "\r\n\r\n" + string(text)
	}
	return messages
}

func recipientsOf(messages []Message) string {
	var to []string
	for _, message := range messages {
		to = append(to, message.To...)
	}
	slices.Sort(to)
	return strings.Join(to, " ")
}

// awaitPutOff waits until the one notice has failed that often and is due after about wait. Moving the clock any
// earlier would end the try's lease.
func awaitPutOff(w *World, attempts int, wait time.Duration) {
	w.T.Helper()
	Eventually(w.T, fmt.Sprint("try ", attempts, " is put off by ", wait), func() bool {
		due := w.Values(fmt.Sprint(`SELECT due_at FROM notices WHERE attempts = `, attempts))
		if len(due) != 1 {
			return false
		}
		micros, err := strconv.ParseInt(due[0], 10, 64)
		left := time.UnixMicro(micros).Sub(w.Clock.Now())
		return err == nil && left <= wait && left > wait-3*time.Second
	})
}

func TestWebhooksTellOfEachEventWithNoPayload(t *testing.T) {
	t.Parallel()
	events := "request.created, request.escalated, request.answered, action.finished, delegation.paused, insight.created"
	w := hooked(t).Start(withApprovals(t, "insight_after: 1h, escalate_after: 1h") + hookFor(events))
	agent := w.Owner.NewAgent("trusted", "{}")
	id := agent.Propose("payments.refund", refund).TraceID
	Contains(t, awaitHooks(w, 1)[0].Body, `"type":"request.created"`, `"timestamp":"2026-07-15T14:00`, `"workspace":"acme"`, `"trace_id":"`+id, `"reason":"floor.money"`)
	awaitEmptyOutbox(w)
	w.Clock.Advance(2 * time.Hour)
	awaitHooks(w, 5)
	w.Owner.Approve(id)
	var bodies string
	for _, call := range awaitHooks(w, 7) {
		bodies += call.Body
	}
	Contains(t, bodies, append(strings.Split(events, ", "), `"answer":"approve","by":"olga@acme.example"`, `"state":"succeeded"`)...)
	Lacks(t, bodies, "W1", "amount")
	Lacks(t, w.Dump()+w.Log.String(), hookSecret[6:])
}

func TestAWebhookIsRetriedOnScheduleAndSignedAfresh(t *testing.T) {
	t.Parallel()
	file := withApprovals(t, "insight_after: 7d, escalate_after: 7d") + hookFor("request.created")
	w := hooked(t).Start(file)
	for range 5 {
		w.Shop.Next("/hook", Respond(500, ""), Respond(302, "", "Location", "/elsewhere"))
	}
	id := w.Owner.Delegate("trusted").Propose("payments.refund", refund).TraceID
	for i, wait := range []time.Duration{5 * time.Second, 5 * time.Minute, 30 * time.Minute, 2 * time.Hour, 5 * time.Hour, 10 * time.Hour, 14 * time.Hour, 20 * time.Hour, day} {
		awaitPutOff(w, i+1, wait)
		if i == 3 {
			w.Restart(file)
		}
		w.Clock.Advance(wait)
	}
	awaitEmptyOutbox(w)
	calls := awaitHooks(w, 10)
	Equal(t, "calls anywhere", len(w.Shop.Calls("/")), 10)
	for i, call := range calls[1:] {
		Equal(t, "id", call.Header.Get("Webhook-Id"), calls[i].Header.Get("Webhook-Id"))
		Contains(t, call.Body, id)
		Equal(t, "a later timestamp", call.Header.Get("Webhook-Timestamp") > calls[i].Header.Get("Webhook-Timestamp"), true)
	}
	w.Owner = w.SignIn(OwnerEmail, "acme")
	Equal(t, "insights", insightKinds(w), "notice.failed")
	Equal(t, "the request", w.Owner.Card(id).State, action.Held)

	w.Shop.Next("/hook", Respond(410, ""))
	w.Owner.NewAgent("trusted", "{}").Propose("payments.refund", refund)
	awaitEmptyOutbox(w)
	w.Owner.Get("/v1/insights").Want(200, "given up", "410 Gone")
}

func TestAWebhookCanAskForALongerWait(t *testing.T) {
	t.Parallel()
	w := hooked(t).Start(File + hookFor("request.created"))
	w.Shop.Next("/hook", Respond(429, "", "Retry-After", "600"))
	w.Owner.Delegate("trusted").Propose("payments.refund", refund)
	awaitPutOff(w, 0, 10*time.Minute)
	w.Clock.Advance(10 * time.Minute)
	awaitEmptyOutbox(w)
	Equal(t, "calls", len(awaitHooks(w, 2)), 2)
}

func TestGoneTurnsAWebhookOffUntilTheFileChanges(t *testing.T) {
	t.Parallel()
	file := File + hookFor("request.created")
	w := hooked(t).Start(file)
	w.Shop.Next("/hook", Respond(410, ""))
	agent := w.Owner.Delegate("trusted")
	for range 2 {
		agent.Propose("payments.refund", refund)
		awaitEmptyOutbox(w)
	}
	Equal(t, "calls", len(w.Shop.Calls("/hook")), 1)
	w.Owner.Apply(w.Fill(Edit(t, file, "cap: 500", "cap: 501"))).Want(200)
	id := agent.Propose("payments.refund", refund).TraceID
	Contains(t, awaitHooks(w, 2)[1].Body, id)
}

func TestAWebhookNeedsAProperSecret(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Env["HOOK_SECRET"] = "whsec_dG9vIHNob3J0"
	_, err := server.Open(t.Context(), w.Config(File+hookFor("request.created")))
	Contains(t, fmt.Sprint(err), "24 or more bytes")
}

func TestLinksUseThePublicURLAndDecideNothing(t *testing.T) {
	t.Parallel()
	w := hooked(t)
	config := w.Config(File + notifyByMail + hookFor("request.created"))
	config.PublicURL = "https://example.com/gate/"
	w.Node = w.Run(config)
	w.Owner = w.SignIn(OwnerEmail, "acme")
	id := w.Owner.Delegate("trusted").Propose("payments.refund", `{"order_id":"W1\r\nBcc: x@rival.example\u202e","amount":1}`).TraceID
	link := "https://example.com/gate/inbox/" + id
	Contains(t, awaitHooks(w, 1)[0].Body, `"url":"`+link+`"`)
	mail := awaitMail(w, 1)[0]
	Contains(t, mail.Text, "\n"+link+"\r\n", "trusted asks: Refund order W1", `\u202e`)
	Lacks(t, mail.Text, "\nBcc", w.URL)
	Equal(t, "links", strings.Count(mail.Text, "https://"), 1)

	// A mail scanner opens the link.
	w.Client("").Get("/gate/inbox/"+id).Want(200, "password")
	Equal(t, "story", w.Owner.Story(id), "verdict")
}

func TestMailGoesToTheStepsReached(t *testing.T) {
	t.Parallel()
	w := Start(t, withApprovals(t, "escalate_after: 1h")+notifyByMail)
	w.Owner.Invite("al@acme.example", "admin")
	id := w.Owner.Invite("dee@acme.example", "member").NewAgent("trusted", "{}").Propose("payments.refund", refund).TraceID
	Equal(t, "first", recipientsOf(awaitMail(w, 1)), "dee@acme.example")
	w.Clock.Advance(time.Hour)
	awaitStory(w, id, "verdict request.escalated")
	later := awaitMail(w, 3)[1:]
	Equal(t, "then", recipientsOf(later), "al@acme.example dee@acme.example")
	Contains(t, later[0].Text, "Still waiting.")
}

func TestAnEditThatNeedsOthersTellsThem(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, adminsTooRule)+notifyByMail)
	inviteAnnAndBo(w)
	id := w.Owner.Delegate("trusted").Propose("payments.refund", refund).TraceID
	awaitMail(w, 1)
	w.Owner.Answer(id, "approve", editTo(largeRefund)).Want(200)
	Equal(t, "told", recipientsOf(awaitMail(w, 3)[1:]), "ann@acme.example bo@acme.example")
}

func TestAFailedMailIsNotSentAgainToSomeoneWhoHasLeft(t *testing.T) {
	t.Parallel()
	w := Start(t, withApprovals(t, "approvers: [[ann@acme.example]]")+notifyByMail)
	inviteAnnAndBo(w)
	w.Mail.HangUpNext()
	id := w.Owner.Delegate("trusted").Propose("payments.refund", refund).TraceID
	awaitPutOff(w, 1, 5*time.Second)
	w.Owner.Do("DELETE", "/v1/people/ann@acme.example", "").Want(204)
	w.Clock.Advance(5 * time.Second)
	awaitMail(w, 1)
	Equal(t, "the request", w.Owner.Card(id).State, action.Held)
}
