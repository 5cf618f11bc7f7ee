package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/account"
	"github.com/countersign-gate/countersign/internal/action"
	. "github.com/countersign-gate/countersign/internal/testbed"
)

const (
	sessionCookie = "countersign_session"
	cardNumber    = "4242424242424242"
)

// start runs the usual workspace, in which a refund's card number is sensitive.
func start(t *testing.T) (*World, *Agent) {
	t.Helper()
	w := Start(t, Edit(t, File, "    floor: [money]\n", "    floor: [money]\n    sensitive: [card]\n",
		"        amount: {type: integer}\n", "        amount: {type: integer}\n        card: {type: string}\n"))
	return w, w.Owner.Delegate("support")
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
	s.task = propose(action.Succeeded, "tasks.create", `{"title":"todo:TEXT","body":"details:TEXT"}`)
	s.invalid = agent.Propose("action:"+text, "{}").TraceID
	s.misfit = propose(action.Denied, "tasks.create", `{"title":"x","unknown:TEXT":1}`)
	w.Shop.Next("/notes", Respond(http.StatusBadRequest, fill(`{"error":"error:TEXT"}`)), HangUp, Respond(http.StatusOK, fill(`{"id":"result:TEXT"}`)))
	s.failed = propose(action.Failed, "notes.create", `{"text":"one"}`)
	s.lost = propose(action.Unknown, "notes.create", `{"text":"two"}`)
	s.answer = propose(action.Succeeded, "notes.create", `{"text":"three"}`)
	return s
}

// pages lists every page that a GET shows a signed-in person.
func (s *scene) pages() []string {
	return []string{
		"/inbox", "/inbox?delegation=" + s.agent.Delegation, "/inbox/" + s.refund, "/inbox/" + s.mail, "/inbox/" + s.task,
		"/inbox/" + s.refund + "/edit", "/inbox/review?id=" + s.refund + "&id=" + s.mail,
		"/overview", "/delegations", "/delegations/new", "/delegations/" + s.agent.Delegation, "/agents", "/agents/support",
		"/activity", "/activity/" + s.invalid, "/activity/" + s.answer, "/dead-letter", "/people",
	}
}
