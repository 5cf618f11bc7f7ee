package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

var busy = Respond(503, "", "Retry-After", "600")

func awaitNextTry(w *World, id string) {
	w.T.Helper()
	Eventually(w.T, "a failed try", func() bool { return strings.HasSuffix(w.Owner.Story(id), "attempt.failed") })
}

func stoppedFor(w *World, c *Client) []store.Insight {
	w.T.Helper()
	insights, err := w.Site.Inbox.StoppedFor(w.T.Context(), onPage(w, c))
	Must(w.T, err)
	return insights
}

func TestApproversAreToldOfAStoppedAction(t *testing.T) {
	t.Parallel()
	for why, stop := range map[string]func(*World, *Agent, string){
		"kill switch": func(w *World, _ *Agent, _ string) { w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200) },
		"revoked": func(w *World, a *Agent, _ string) {
			w.Owner.Post("/v1/delegations/"+a.Delegation+"/revoke", "").Want(200)
		},
		"no longer sends": func(w *World, _ *Agent, file string) {
			w.Owner.Apply(w.Fill(Edit(w.T, file, "POST /refunds", "POST /elsewhere"))).Want(200)
		},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			file := withIBAN(t, withRule(t, pairRule)) + notifyByMail
			w := Start(t, file)
			ann, bo := inviteAnnAndBo(w)
			agent := w.Owner.Delegate("trusted")
			w.Shop.Next("/refunds", busy)
			id := agent.Propose("payments.refund", `{"order_id":"W1","amount":30000,"iban":"`+iban+`"}`).TraceID
			awaitMail(w, 2)
			ann.Approve(id)
			bo.Approve(id)
			awaitNextTry(w, id)
			stop(w, agent, file)
			w.Clock.Advance(11 * time.Minute)
			Eventually(t, "the stop", func() bool { return ann.Card(id).State == action.Denied })

			insight := stoppedFor(w, ann)[0]
			Equal(t, "insight", fmt.Sprint(insight.Kind, insight.For, insight.TraceID), "action.stopped[ann@acme.example bo@acme.example]"+id)
			Contains(t, insight.Message, why, "nothing was done")
			mails := awaitMail(w, 4)[2:]
			Equal(t, "told", recipientsOf(mails), "ann@acme.example bo@acme.example")
			Contains(t, mails[0].Text, "Stopped after approval", why, id)
			Lacks(t, mails[0].Text, iban)
			Equal(t, "for others, and in the dead letter", len(stoppedFor(w, w.Owner))+len(All[inbox.Card](w.Owner, "/v1/dead-letter")), 0)

			w.Owner.Invite("cy@acme.example", "member").Do("DELETE", "/v1/insights/"+insight.ID, "").Want(404)
			ann.Do("DELETE", "/v1/insights/"+insight.ID, "").Want(204)
			Equal(t, "once dismissed", len(stoppedFor(w, ann)), 0)
		})
	}
}

func TestOnlyWhatAPersonReleasedIsReportedAsStopped(t *testing.T) {
	w, agent := startSlack(t, "")
	file := w.Owner.Get("/v1/workspace").Want(200).Body
	w.Owner.Apply(file + "\nnotify: {slack: {connector: chat, channel: '#support'}}\n").Want(200)
	w.Shop.Next(slackPost, Respond(200, `{"ok":true}`))
	w.Shop.Next("/notes", Respond(400, "no"), busy, busy)
	retried := agent.Propose("notes.create", note).TraceID
	retry(w.Owner, retried, "").Want(200)
	awaitNextTry(w, retried)
	permitted := As[action.Status](agent.Send("?wait=1ms", "k", "notes.create", note)).TraceID
	awaitNextTry(w, permitted)
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	w.Clock.Advance(11 * time.Minute)
	agent.Await(retried, action.Denied)
	agent.Await(permitted, action.Denied)

	insights := All[store.Insight](w.Owner, "/v1/insights")
	Equal(t, "insights", fmt.Sprint(len(insights), insights[0].For, insights[0].TraceID), "1 ["+OwnerEmail+"]"+retried)
	awaitEmptyOutbox(w)
	Contains(t, w.Shop.Calls(slackPost)[0].Body, "Stopped after approval", "kill switch", retried)
}

func TestAStoppedActionThatMayHaveRunIsReportedUntilItIsDealtWith(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", HangUp, busy)
	id := agent.Propose("notes.create", note).TraceID
	retry(w.Owner, id, `{"accept_duplicate":true}`).Want(200)
	awaitNextTry(w, id)
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	w.Clock.Advance(11 * time.Minute)
	agent.Await(id, action.Unknown)
	Contains(t, stoppedFor(w, w.Owner)[0].Message, "may have happened")
	w.Owner.Post("/v1/dead-letter/"+id+"/done", "").Want(200)
	Equal(t, "once done", len(stoppedFor(w, w.Owner)), 0)
}
