package pages_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	sessionCookie = "countersign_session"
	cardNumber    = "4242424242424242"
)

// start runs the usual workspace, in which a refund's card number is sensitive.
func start(t *testing.T) (*World, *Agent) {
	t.Helper()
	w := Start(t, usualFile(t))
	return w, w.Owner.Delegate("support")
}

func usualFile(t testing.TB) string {
	t.Helper()
	return Edit(t, File, "    floor: [money]\n", "    floor: [money]\n    sensitive: [card]\n",
		"        amount: {type: integer}\n", "        amount: {type: integer}\n        card: {type: string}\n")
}

// widerFile adds an overwrite with a lookup, an agent whose every entry is held, and a rule in shadow.
func widerFile(t testing.TB) string {
	t.Helper()
	return Edit(t, usualFile(t), "  ledger.post:", `  orders.update:
    connector: shop
    operation: PUT /orders/{id}
    risk: destructive
    sensitive: [pin]
    changes: {kind: order, id: params.id}
    lookup: {action: orders.get, with: {order_id: params.id}}
  ledger.post:`, "  trusted:\n", "  clerk: {scopes: [ledger.post], risks: {write: hold}}\n  trusted:\n",
		"rules:\n", "rules:\n  - {name: watch_notes, actions: [notes.create], then: hold, shadow: true}\n")
}

// suggest approves the same kind of request until a rule is offered, and returns the insight's id.
func suggest(w *World) string {
	w.T.Helper()
	clerk := w.Owner.Delegate("clerk")
	for n := range 10 {
		w.Approved(clerk, action.Succeeded, "ledger.post", fmt.Sprintf(`{"entry":%d}`, n))
	}
	insights := All[store.Insight](w.Owner, "/v1/insights")
	return insights[slices.IndexFunc(insights, func(i store.Insight) bool { return i.Rule != "" })].ID
}

// lastLookup returns the id of the gateway's latest read.
func lastLookup(w *World) string {
	w.T.Helper()
	return w.Values(`SELECT id FROM actions WHERE name = 'orders.get' ORDER BY seq DESC`)[0]
}

// refund opens a request, and returns its id.
func refund(agent *Agent, order string) string {
	agent.T.Helper()
	return agent.Expect(action.Held, "floor.money", "payments.refund", fmt.Sprintf(`{"order_id":%q,"amount":1999}`, order)).TraceID
}

func invite(w *World, email string) account.Person {
	w.T.Helper()
	return As[account.Person](w.Owner.Post("/v1/people", fmt.Sprintf(`{"email":%q,"role":"member"}`, email)))
}

// scene is a workspace with something of every kind in it. The fields are the ids of its actions.
type scene struct {
	*World
	agent                                                     *Agent
	refund, mail, task, invalid, misfit, failed, lost, answer string
	overwrite, lookup, suggestion                             string
}

// newScene puts the given text wherever an agent or a service can write, after a word that names the place.
func newScene(t *testing.T, text string) *scene {
	t.Helper()
	w, agent := start(t)
	s := &scene{World: w, agent: agent}
	fill := strings.NewReplacer("TEXT", strings.Trim(quote(text+" "), `"`)).Replace
	propose := func(state action.State, name, parameters string) string {
		t.Helper()
		status := agent.Propose(fill(name), fill(parameters))
		Equal(t, name+": "+status.Explanation, status.State, state)
		return status.TraceID
	}
	s.refund = As[action.Status](agent.Post("/v1/actions", fill(`{"action":"payments.refund","idempotency_key":"key:TEXT",
		"parameters":{"order_id":"summary:TEXT","amount":1999,"card":"`+cardNumber+`","name:TEXT":"value:TEXT","z":{"deep:TEXT":["TEXT"]}},
		"context":{"claim:TEXT":"context:TEXT"}}`))).TraceID
	// Time passes, so that the refund becomes an insight.
	w.Clock.Advance(25 * time.Hour)
	w.Owner = w.SignIn(OwnerEmail, "acme")
	Eventually(t, "an insight", func() bool { return len(w.Values(`SELECT id FROM insights`)) > 0 })

	to := `"` + strings.NewReplacer(`"`, `\"`).Replace("display:"+text) + `" <dana@customer.example>`
	s.mail = propose(action.Held, "messaging.send", `{"to":[`+quote(to)+`],"subject":"subject:TEXT","body":"Hello,\n\nbody:TEXT"}`)
	w.Owner.Apply(w.Fill(widerFile(t))).Want(http.StatusOK)
	w.Shop.Next("/orders/A-7", Respond(http.StatusOK, fill(`{"field:TEXT":["listed:TEXT"],"shipping":{"address":"before:TEXT"}}`)))
	s.overwrite, s.lookup = propose(action.Held, "orders.update", `{"id":"A-7","address":"after:TEXT"}`), lastLookup(w)
	s.task = propose(action.Succeeded, "tasks.create", `{"title":"todo:TEXT","body":"details:TEXT"}`)
	s.invalid = agent.Propose("action:"+text, "{}").TraceID
	s.misfit = propose(action.Denied, "tasks.create", `{"title":"x","unknown:TEXT":1}`)
	w.Shop.Next("/notes", Respond(http.StatusBadRequest, fill(`{"error":"error:TEXT"}`)), HangUp, Respond(http.StatusOK, fill(`{"id":"result:TEXT"}`)))
	s.failed = propose(action.Failed, "notes.create", `{"text":"one"}`)
	s.lost = propose(action.Unknown, "notes.create", `{"text":"two"}`)
	s.answer = propose(action.Succeeded, "notes.create", `{"text":"three"}`)
	s.suggestion = suggest(w)
	w.Owner.Post("/v1/campaigns", `{"name":"audit_week","then":"hold","actions":["roles.grant"]}`).Want(http.StatusOK)
	return s
}

// pages lists every page that a GET shows a signed-in person.
func (s *scene) pages() []string {
	return []string{
		"/inbox", "/inbox?delegation=" + s.agent.Delegation, "/inbox/" + s.refund, "/inbox/" + s.mail, "/inbox/" + s.task,
		"/inbox/" + s.refund + "/edit", "/inbox/review?id=" + s.refund + "&id=" + s.mail,
		"/overview", "/delegations", "/delegations/new", "/delegations/" + s.agent.Delegation, "/agents", "/agents/support",
		"/activity", "/activity/" + s.invalid, "/activity/" + s.answer, "/dead-letter", "/people", "/account",
		"/inbox/" + s.overwrite, "/activity/" + s.lookup, "/policy", "/policy/history", "/policy/history/1", "/policy/shadow", "/policy/campaigns",
		"/policy/explain", "/policy/explain?trace_id=" + s.refund, "/policy/suggestions/" + s.suggestion,
	}
}
