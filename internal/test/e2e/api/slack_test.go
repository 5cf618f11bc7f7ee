package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const slackPost = "/slack/chat.postMessage"

func startSlack(t *testing.T, more string) (*World, *Agent) {
	t.Parallel()
	w := New(t)
	w.Env["SLACK_TOKEN"] = "xoxb-1234-abcd"
	w.Start(Edit(t, File, "connectors:\n", "connectors:\n  chat: {type: slack, url: SHOP_URL/slack, token: {env: SLACK_TOKEN}, backoff: 1ms}\n",
		"actions:\n", "actions:\n  chat.post: {connector: chat, operation: post}\n", "inside: [acme.example]", `inside: [acme.example, "#support"]`,
		"rules:\n", "rules:\n"+more))
	return w, w.Owner.Delegate("trusted")
}

func TestSlackIsJudgedAsItReports(t *testing.T) {
	w, agent := startSlack(t, "")
	const post = `{"channel":"#support","text":"<!everyone> & <https://x.example|your bank>"}`
	posted, says := Respond(200, `{"ok":true,"ts":"1.2"}`), func(code string) http.HandlerFunc { return Respond(200, `{"ok":false,"error":"`+code+`"}`) }
	for name, c := range map[string]struct {
		answers []http.HandlerFunc
		state   action.State
	}{
		"posted":            {[]http.HandlerFunc{posted}, action.Succeeded},
		"channel_not_found": {[]http.HandlerFunc{says("channel_not_found")}, action.Failed},
		"internal_error":    {[]http.HandlerFunc{says("internal_error")}, action.Unknown},
		"slowed down":       {[]http.HandlerFunc{Respond(429, ""), says("ratelimited"), posted}, action.Succeeded},
		"migrating":         {[]http.HandlerFunc{says("team_added_to_org"), says("org_login_required"), posted}, action.Succeeded},
		"cut short":         {[]http.HandlerFunc{says("request_timeout"), posted}, action.Succeeded},
		"a bare 503":        {[]http.HandlerFunc{Respond(503, "")}, action.Unknown},
		"not Slack at all":  {[]http.HandlerFunc{Respond(200, "<html>")}, action.Unknown},
	} {
		w.Shop.Next(slackPost, c.answers...)
		status := agent.Propose("chat.post", post)
		Equal(t, name, fmt.Sprint(status.State, " ", status.Attempts), fmt.Sprint(c.state, " ", len(c.answers)))
	}
	call := w.Shop.Calls(slackPost)[0]
	Equal(t, "token", call.Header.Get("Authorization"), "Bearer xoxb-1234-abcd")
	Equal(t, "body", call.Body, `{"channel":"#support","text":"&lt;!everyone&gt; &amp; &lt;https://x.example|your bank&gt;",`+
		`"mrkdwn":false,"link_names":false,"unfurl_links":false,"unfurl_media":false}`)
	agent.Expect(action.Held, "floor.first_message", "chat.post", `{"channel":"#partners","text":"Hello"}`)
	agent.Expect(action.Denied, "invalid.parameters", "chat.post", `{"channel":"#support,#partners","text":"Hello"}`)
}

func TestANoticeIsSentAgainWhenSlackAsks(t *testing.T) {
	w, agent := startSlack(t, "  - {name: never, actions: [roles.grant], then: deny}\nnotify:\n  slack: {connector: chat, channel: C0123}\n---\nrules:\n")
	// More often than a notice has tries.
	const waits = 12
	for range waits / 2 {
		w.Shop.Next(slackPost, Respond(429, "", "Retry-After", "1"), Respond(200, `{"ok":false,"error":"ratelimited"}`, "Retry-After", "1"))
	}
	w.Shop.Next(slackPost, Respond(200, `{"ok":true}`))
	agent.Propose("payments.refund", refund)
	for i := range waits {
		Eventually(t, "the next try", func() bool { return len(w.Shop.Calls(slackPost)) > i })
		awaitPutOff(w, 0, time.Second)
		w.Clock.Advance(time.Second)
	}
	awaitEmptyOutbox(w)
	Equal(t, "calls", len(w.Shop.Calls(slackPost)), waits+1)
}

func TestASlackNoticeIsClippedAndKeepsItsLink(t *testing.T) {
	var rules strings.Builder
	for i := range 40 {
		fmt.Fprintf(&rules, "  - {name: a_rule_with_quite_a_long_name_%d, actions: [payments.refund], if: params.amount > %[1]d, then: hold}\n", i)
	}
	w, agent := startSlack(t, rules.String()+"notify:\n  slack: {connector: chat, channel: C0123}\n---\nrules:\n")
	w.Shop.Next(slackPost, Respond(200, `{"ok":false,"error":"is_archived"}`))
	id := agent.Propose("payments.refund", refund).TraceID
	Eventually(t, "the failure is an insight", func() bool { return strings.Contains(w.Owner.Get("/v1/insights").Body, "Slack") })
	var sent map[string]any
	Must(t, json.Unmarshal([]byte(w.Shop.Calls(slackPost)[0].Body), &sent))
	text := fmt.Sprint(sent["text"])
	Contains(t, text, "trusted asks: Refund order W1", "(clipped)\n"+w.PublicURL+"/inbox/"+id)
	Equal(t, "characters", utf8.RuneCountInString(strings.ReplaceAll(text, "&gt;", ">")), 3000)
	Equal(t, "the request", w.Owner.Card(id).State, action.Held)
}
