package api_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheFourAnswers(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	busy, broken, fine := Respond(503, "busy", "Retry-After", "0"), Respond(500, "oops"), Respond(200, `{}`)
	type answers = []http.HandlerFunc
	paths := map[string]string{"notes.create": "/notes", "ledger.post": "/bank/entries", "orders.get": "/orders/W1"}
	for _, c := range []struct {
		name, action string
		answers      answers
		state        action.State
		dead         bool
	}{
		{"refused", "notes.create", answers{Respond(400, "no")}, action.Failed, true},
		{"a redirect", "notes.create", answers{Respond(307, "", "Location", "/notes")}, action.Failed, true},
		{"busy, then done", "notes.create", answers{busy, Respond(429, ""), fine}, action.Succeeded, false},
		{"busy three times", "notes.create", answers{busy, busy, busy}, action.Failed, true},
		{"busy for a day", "notes.create", answers{Respond(429, "", "Retry-After", "86400")}, action.Failed, true},
		{"a result too large", "notes.create", answers{Respond(200, strings.Repeat("1", 9<<20))}, action.Succeeded, false},
		{"a 500", "notes.create", answers{broken}, action.Unknown, true},
		{"a lost reply", "notes.create", answers{HangUp}, action.Unknown, true},
		{"a lost reply, deduplicated", "ledger.post", answers{HangUp, fine}, action.Succeeded, false},
		{"a lost reply, then refused", "ledger.post", answers{HangUp, Respond(409, "")}, action.Unknown, true},
		{"a lost reply, then busy", "ledger.post", answers{HangUp, busy, busy}, action.Unknown, true},
		{"a read that keeps failing", "orders.get", answers{HangUp, broken, broken}, action.Failed, false},
	} {
		w.Shop.Next(paths[c.action], c.answers...)
		before := len(w.Shop.Calls("/"))
		status := agent.Propose(c.action, order)
		Equal(t, c.name+": state", status.State, c.state)
		Equal(t, c.name+": attempts", status.Attempts, len(c.answers))
		Equal(t, c.name+": calls", len(w.Shop.Calls("/"))-before, len(c.answers))
		for _, call := range w.Shop.Calls("/")[before:] {
			Equal(t, c.name+": key", call.Key(), status.TraceID)
		}
		dead := slices.ContainsFunc(All[inbox.Card](w.Owner, "/v1/dead-letter"), func(card inbox.Card) bool { return card.TraceID == status.TraceID })
		Equal(t, c.name+": dead letter", dead, c.dead)
	}
	w.CheckTrail()
}

func TestAMailServerThatKeepsTheMessageAndHangsUp(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	w.Mail.HangUpNext()
	id := w.Approved(agent, action.Unknown, "messaging.send", mailTo("ann@customer.example")).TraceID
	Equal(t, "copies", len(w.Mail.Messages()), 1)
	agent.Expect(action.Held, "floor.first_message", "messaging.send", mailTo("ann@customer.example"))

	w.Owner.Post("/v1/dead-letter/"+id+"/done", `{"note":"It is in Sent"}`).Want(200, `"succeeded"`)
	agent.Expect(action.Succeeded, "policy.external_send", "messaging.send", mailTo("ann@customer.example"))
}

func TestMailGoesToTheLocalPartAsWrittenAndIsMatchedWithoutCase(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	sent := w.Approved(agent, action.Succeeded, "messaging.send", mailTo("reply+AbC9@Customer.example"))
	Equal(t, "checked", w.Owner.Card(sent.TraceID).To[0].Address, "reply+abc9@customer.example")
	Contains(t, string(sent.Result), `"server_reply":"2.0.0 OK: queued"`)
	agent.Expect(action.Succeeded, "policy.external_send", "messaging.send", mailTo("REPLY+abc9@customer.example"))
	Equal(t, "envelopes", recipientsOf(w.Mail.Messages()), "REPLY+abc9@customer.example reply+AbC9@customer.example")
}

func TestWorkingTheDeadLetter(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", Respond(422, `{"error":"text is too short"}`), HangUp, HangUp)
	failed, unknown, dismissed := agent.Propose("notes.create", note), agent.Propose("notes.create", note), agent.Propose("notes.create", note)
	Contains(t, failed.Error.Message, "text is too short")

	w.Owner.Post("/v1/campaigns", `{"name":"freeze","then":"deny","actions":["notes.*"]}`).Want(200)
	w.Owner.Post("/v1/dead-letter/"+failed.TraceID+"/retry", "").Want(409, "campaign.freeze")
	w.Owner.Do("DELETE", "/v1/campaigns/freeze", "").Want(204)
	w.Owner.Post("/v1/dead-letter/"+failed.TraceID+"/retry", "").Want(200)
	Equal(t, "error", agent.Await(failed.TraceID, action.Succeeded).Error, nil)
	w.Owner.Post("/v1/dead-letter/"+failed.TraceID+"/retry", "").Want(409)

	w.Owner.Post("/v1/dead-letter/"+unknown.TraceID+"/retry", "{}").Want(409, "accept_duplicate")
	w.Owner.Post("/v1/dead-letter/"+unknown.TraceID+"/retry", `{"accept_duplicate":true}`).Want(200)
	agent.Await(unknown.TraceID, action.Succeeded)

	w.Owner.Post("/v1/dead-letter/"+dismissed.TraceID+"/dismiss", "").Want(200, `"unknown"`)
	Equal(t, "left", len(All[inbox.Card](w.Owner, "/v1/dead-letter")), 0)
	Equal(t, "calls", len(w.Shop.Calls("/notes")), 5)
}

func TestARetryTrustsTheServicesKeyOnlyWhileItLasts(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/bank/entries", HangUp, HangUp, HangUp, HangUp, HangUp, HangUp)
	soon, late := agent.Propose("ledger.post", `{}`).TraceID, agent.Propose("ledger.post", `{}`).TraceID
	w.Owner.Post("/v1/dead-letter/"+soon+"/retry", "").Want(200)
	agent.Await(soon, action.Succeeded)
	w.Clock.Advance(25 * time.Hour)
	w.SignIn(OwnerEmail, "").Post("/v1/dead-letter/"+late+"/retry", "").Want(409, "accept_duplicate")
}

func TestAClaimStopsWhatHasBeenOvertaken(t *testing.T) {
	t.Parallel()
	for code, overtake := range map[string]func(*World, *Agent){
		"campaign.kill_switch": func(w *World, _ *Agent) {
			w.Owner.Post("/v1/campaigns", `{"name":"kill_switch","agents":["buyer"]}`).Want(200)
		},
		"delegation.revoked": func(w *World, a *Agent) { w.Owner.Post("/v1/delegations/"+a.Delegation+"/revoke", "").Want(200) },
		"catalog.changed": func(w *World, _ *Agent) {
			w.Owner.Apply(w.Fill(Edit(w.T, File, "POST /address-checks", "POST /elsewhere"))).Want(200)
		},
	} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			w := Start(t, File)
			agent := w.Owner.Delegate("helper")
			w.Shop.Next("/address-checks", Respond(503, "", "Retry-After", "600"))
			id := agent.Propose("addresses.verify", `{"price":5}`).TraceID
			w.Owner.Approve(id)
			Eventually(t, "the first try", func() bool { return strings.HasSuffix(w.Owner.Story(id), "attempt.failed") })
			overtake(w, agent)
			w.Clock.Advance(11 * time.Minute)
			Eventually(t, "the claim", func() bool { return w.Owner.Card(id).State == action.Denied })
			Equal(t, "code", w.Owner.Card(id).Error.Code, code)
			Equal(t, "calls", len(w.Shop.Calls("/")), 1)
			w.Owner.Get("/v1/delegations/"+agent.Delegation).Want(200, `"spent":{"amount":"0.00"`)
		})
	}
}
