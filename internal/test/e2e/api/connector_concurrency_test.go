package api_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestActionsAndNoticesShareAConnectorsConcurrency(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Env["SLACK_TOKEN"] = "xoxb-1234-abcd"
	file := func(concurrency int) string {
		return Edit(t, File, "connectors:\n", fmt.Sprintf("connectors:\n  chat: {type: slack, url: SHOP_URL/slack, token: {env: SLACK_TOKEN}, concurrency: %d}\n", concurrency),
			"\nactions:\n", "\nactions:\n  chat.post: {connector: chat, operation: post}\n", "inside: [acme.example]", `inside: [acme.example, "#support"]`,
		) + "\nnotify: {slack: {connector: chat, channel: C0123}}\n"
	}
	agent := w.Start(file(2)).Owner.Delegate("trusted")
	var releases []func()
	for range 5 {
		stalled, release := Stall(t)
		w.Shop.Next(slackPost, stalled)
		releases = append(releases, release)
	}
	// The count is from the database, where a claim is committed before its call is made.
	wantClaimed := func(n int) {
		t.Helper()
		Eventually(t, fmt.Sprint(n, " calls"), func() bool { return len(w.Shop.Calls(slackPost)) >= n })
		Equal(t, "another connector", agent.Propose("orders.get", order).State, action.Succeeded)
		claimed := len(w.Values(`SELECT id FROM actions WHERE connector = 'chat' AND attempts > 0`)) + len(w.Values(`SELECT id FROM notices WHERE attempts > 0`))
		Equal(t, "calls claimed", claimed, n)
	}
	agent.Propose("payments.refund", refund)
	wantClaimed(1)
	for i := range 4 {
		agent.Send("?wait=0s", fmt.Sprint(i), "chat.post", `{"channel":"#support","text":"Hello"}`).Want(200)
	}
	agent.Propose("payments.refund", refund)
	wantClaimed(2)

	w.Owner.Apply(w.Fill(file(4))).Want(200)
	wantClaimed(4)
	w.Owner.Apply(w.Fill(file(1))).Want(200)
	releases[1]()
	Eventually(t, "one post ends", func() bool { return strings.Contains(w.Owner.Get("/v1/dead-letter").Body, "chat.post") })
	wantClaimed(4)
	for _, release := range releases {
		release()
	}
	Eventually(t, "the rest goes", func() bool { return len(w.Shop.Calls(slackPost)) == 6 })
}

func TestMailNoticesKeepToThreeConnections(t *testing.T) {
	t.Parallel()
	w := New(t)
	// It takes connections and never greets them.
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	agent := w.Start(Edit(t, File, "MAIL_URL", "smtp://"+silent.Addr().String()) + notifyByMail).Owner.Delegate("trusted")
	t.Cleanup(func() { _ = silent.Close() })
	for range 2 {
		agent.Propose("payments.refund", refund)
	}
	Eventually(t, "two notices", func() bool { return len(w.Values(`SELECT id FROM notices WHERE attempts > 0`)) == 2 })
	for i := range 3 {
		agent.Send("?wait=0s", fmt.Sprint(i), "messaging.send", mailTo("bo@acme.example")).Want(200)
	}
	agent.Propose("payments.refund", refund)
	Equal(t, "another connector", agent.Propose("orders.get", order).State, action.Succeeded)
	Equal(t, "mails under way", len(w.Values(`SELECT id FROM actions WHERE state = 'executing'`)), 1)
	Equal(t, "notices under way", len(w.Values(`SELECT id FROM notices WHERE attempts > 0`)), 2)
}
