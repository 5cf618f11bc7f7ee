package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	refund = `{"order_id":"W1","amount":1999}`
	note   = `{"text":"called back"}`
	order  = `{"order_id":"W1"}`
)

func mailTo(to string) string {
	return fmt.Sprintf(`{"to":%q,"subject":"Your order","body":"It is on its way."}`, to)
}

// together runs work n times at once.
func together(n int, work func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { work(i) })
	}
	all.Wait()
}

func TestTheFourStagesEndToEnd(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")

	w.Shop.Next("/orders/#W 1", Respond(200, `{"total":12345678901234567890.10}`))
	read := agent.Expect(action.Succeeded, "policy.read", "orders.get", `{"order_id":"#W 1"}`)
	Equal(t, "result", string(read.Result), `{"total":12345678901234567890.10}`)

	held := agent.Expect(action.Held, "floor.money", "payments.refund", refund)
	card := w.Owner.Card(held.TraceID)
	Equal(t, "cost", card.Cost.String(), "$19.99")
	Equal(t, "summary", card.Summary, "Refund order W1")
	w.Owner.Get("/v1/delegations/"+agent.Delegation).Want(200, `"state":"waiting_on_you"`)

	w.Owner.Approve(held.TraceID)
	done := agent.Await(held.TraceID, action.Succeeded)
	Equal(t, "the decision never changes", done.Decision, action.Hold)
	calls := w.Shop.Calls("/refunds")
	Equal(t, "refunds", len(calls), 1)
	Equal(t, "what was sent", calls[0].Body, `{"amount":1999,"currency":"USD","order_id":"W1"}`)
	Equal(t, "what was shown", string(card.Parameters), calls[0].Body)
	Equal(t, "key", calls[0].Key(), held.TraceID)
	Equal(t, "credential", calls[0].Header.Get("Authorization"), "Bearer "+ShopSecret)
	Equal(t, "story", w.Owner.Story(held.TraceID), "verdict request.answered attempt outcome")

	w.CheckTrail()
	report, err := trail.Verify(strings.NewReader(w.Owner.Get("/v1/trail/export").Want(200).Body))
	Must(t, err)
	Equal(t, "the export verifies", report.OK, true)
	Equal(t, "exported rows", int(report.Rows), len(All[trail.Row](w.Owner, "/v1/trail?limit=3")))
}

func TestPromise1NothingRunsWithoutACommittedRelease(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	agent.Expect(action.Denied, "deny.scope", "contracts.sign", `{}`)
	agent.Expect(action.Held, "floor.money", "payments.refund", refund)
	w.Owner.Answer(agent.Propose("notes.delete", `{"id":"a"}`).TraceID, "reject").Want(200)
	agent.Post("/v1/actions/"+agent.Propose("notes.delete", `{"id":"b"}`).TraceID+"/withdraw", "").Want(200, `"withdrawn"`)

	// By the time the service is called, another reader can already see the permit and the attempt.
	story := make(chan string, 1)
	w.Shop.Next("/notes", func(_ http.ResponseWriter, r *http.Request) {
		story <- w.Owner.Story(Call{Header: r.Header}.Key())
	})
	agent.Expect(action.Succeeded, "policy.write", "notes.create", note)
	Equal(t, "rows at the time of the call", <-story, "verdict attempt")
	w.Stop()
	Equal(t, "calls", len(w.Shop.Calls("/")), 1)
}

func TestPromise2NothingLowersTheFloor(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "currency: USD}", "currency: USD, shadow: true}", "rules:", "rules:\n  - {name: all, then: permit}"))
	agent := w.Owner.NewAgent("trusted", "{}")
	agent.Expect(action.Held, "floor.first_run", "notes.create", note)
	w.Owner.Post("/v1/agents/trusted/end-first-run", "").Want(200)
	for _, c := range []struct{ rule, name, parameters string }{
		{"first_message", "messaging.send", mailTo("ann@customer.example")},
		{"money", "payments.refund", refund},
		{"foreign_record", "notes.delete", `{"id":"n1"}`},
		{"permissions", "roles.grant", `{}`},
		{"integration", "apps.install", `{}`},
		{"commitment", "contracts.sign", `{}`},
		{"publish", "notes.create", `{"public":true}`},
		{"other_workspace", "partner.note", `{}`},
	} {
		agent.Expect(action.Held, "floor."+c.rule, c.name, c.parameters)
	}

	// The floor is declared in the operator's part, which no admin and no token can change.
	lowered := w.Fill(Edit(t, File, "    floor: [money]\n", ""))
	w.Owner.Invite("adam@acme.example", "owner").Apply(lowered).Want(403, "operator")
	w.Owner.NewToken(`["apply"]`).Apply(lowered).Want(403, "operator")
	w.Stop()
	Equal(t, "effects", len(w.Shop.Calls("/"))+len(w.Mail.Messages()), 0)
}

func TestPromise3OnlyAPersonAnswersAndOnlyOnce(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	id := agent.Propose("payments.refund", refund).TraceID
	other := agent.Propose("payments.refund", refund).TraceID
	path := "/v1/requests/" + id + "/answer"
	approval := fmt.Sprintf(`{"answer":"approve","digest":%q}`, w.Owner.Card(id).Digest)

	agent.Post(path, approval).Want(403)
	w.Owner.NewToken(`["read","delegate","apply"]`).Post(path, approval).Want(403)
	w.Client("").Post(path, approval).Want(401)
	w.Owner.Post("/v1/requests/"+other+"/answer", approval).Want(409, "digest")

	w.Owner.Post(path, approval).Want(200)
	w.Owner.Post(path, approval).Want(409, OwnerEmail+" approved it")
	agent.Await(id, action.Succeeded)

	w.Clock.Advance(7*24*time.Hour + time.Second)
	owner := w.SignIn(OwnerEmail, "")
	owner.Answer(other, "approve").Want(409, "expired")
	Equal(t, "credited to", len(owner.Card(other).Answers), 0)
	agent.Await(other, action.Expired)
	Eventually(t, "the expiry is recorded", func() bool { return strings.Contains(owner.Story(other), "request.expired") })
	Equal(t, "refunds", len(w.Shop.Calls("/refunds")), 1)
}

func TestPromise4AnyErrorIsADeny(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "rules:", "rules:\n  - {name: broken, actions: [ledger.post], if: params.missing > 1, then: hold}"))
	agent := w.Owner.Delegate("trusted")
	Contains(t, agent.Expect(action.Denied, "engine.error", "ledger.post", `{}`).Explanation, "broken")

	w.SQL(`ALTER TABLE payloads RENAME TO away`)
	Lacks(t, agent.Send("", "k", "notes.create", note).Want(503).Body, "payloads")
	w.SQL(`ALTER TABLE away RENAME TO payloads`)
	Equal(t, "calls while the row could not be written", len(w.Shop.Calls("/")), 0)
	Equal(t, "replayed", As[action.Status](agent.Send("", "k", "notes.create", note)).Replayed, false)
	w.CheckTrail()
}

func TestPromise5NoEffectHappensTwice(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	replies := make([]Reply, 30)
	together(len(replies), func(i int) { replies[i] = agent.Send("", "same", "notes.create", note) })
	fresh := 0
	for _, reply := range replies {
		status := As[action.Status](reply)
		Equal(t, "trace_id", status.TraceID, As[action.Status](replies[0]).TraceID)
		if !status.Replayed {
			fresh++
		}
	}
	Equal(t, "first answers", fresh, 1)

	w.Shop.Next("/notes", HangUp)
	lost := agent.Expect(action.Unknown, "policy.write", "notes.create", note)
	w.Restart()
	agent.Send("", "same", "notes.create", note).Want(200, `"replayed":true`, `"succeeded"`)
	Equal(t, "the person is told", All[inbox.Card](w.Owner, "/v1/dead-letter")[0].TraceID, lost.TraceID)
	Equal(t, "calls", len(w.Shop.Calls("/notes")), 2)
}

func TestPromise6AnAgentGrantsItselfNothing(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	member := w.Owner.Invite("mo@acme.example", "member")
	claims := `{"approved":true,"risk":"read","scopes":["*"],"approvers":["mo@acme.example"]}`
	held := As[action.Status](agent.Post("/v1/actions", `{"action":"payments.refund","parameters":`+refund+`,"idempotency_key":"a","context":`+claims+`}`))
	member.Post("/v1/requests/"+held.TraceID+"/answer", `{"answer":"approve","digest":"`+w.Owner.Card(held.TraceID).Digest+`"}`).Want(404)
	agent.Post("/v1/actions", `{"action":"roles.grant","parameters":{},"idempotency_key":"b","agent_id":"trusted"}`).Want(200, "invalid.identity")
	agent.Do("PUT", "/v1/workspace", w.Fill(File), "If-Match", `"1"`).Want(403)

	asked := agent.Expect(action.Held, "floor.integration", "scopes.request", `{"scope":"ledger.post","why":"to post entries"}`)
	agent.Expect(action.Denied, "deny.scope", "ledger.post", `{}`)
	w.Owner.Approve(asked.TraceID)
	Equal(t, "state", agent.Status(asked.TraceID).State, action.Succeeded)
	agent.Expect(action.Succeeded, "policy.write", "ledger.post", `{}`)
	applied := All[trail.Row](w.Owner, "/v1/trail?event=workspace.applied")
	Equal(t, "the new version's author", applied[len(applied)-1].Actor, "person:"+OwnerEmail)
}

func TestPromise7NoCredentialIsSeenOrStored(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	token := w.Owner.NewToken(`["read"]`)
	w.Shop.Next("/notes", Respond(200, `{"you_sent":"Bearer `+ShopSecret+`"}`), Respond(401, `bad key `+ShopSecret))
	seen := agent.Send("", "a", "notes.create", note).Want(200, "succeeded", "[redacted]").Body +
		agent.Send("", "b", "notes.create", note).Want(200, "failed", "bad key [redacted]").Body +
		w.Owner.Get("/v1/dead-letter").Body + w.Owner.Get("/v1/trail/export").Body + w.Owner.Get("/v1/workspace").Body
	w.Stop()
	stored := w.Dump()
	Contains(t, stored, "bad key", "$argon2id$")
	Lacks(t, seen+stored+w.Log.String(), ShopSecret, Password, agent.Token, token.Token, w.Owner.Token)
}

func TestPromise8AChangeAndItsRowCommitTogether(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	id := agent.Propose("payments.refund", refund).TraceID
	approval := fmt.Sprintf(`{"answer":"approve","digest":%q}`, w.Owner.Card(id).Digest)
	for _, table := range []string{"trail", "spend"} {
		w.SQL(`ALTER TABLE ` + table + ` RENAME TO away`)
		w.Owner.Post("/v1/requests/"+id+"/answer", approval).Want(503)
		w.SQL(`ALTER TABLE away RENAME TO ` + table)
	}
	w.Owner.Get("/v1/delegations/"+agent.Delegation).Want(200, `"spent":{"amount":"0.00"`)
	Equal(t, "story", w.Owner.Story(id), "verdict")

	w.Restart()
	w.Owner.Post("/v1/requests/"+id+"/answer", approval).Want(200)
	agent.Await(id, action.Succeeded)
	Equal(t, "refunds", len(w.Shop.Calls("/refunds")), 1)
	w.CheckTrail()
}

func TestPromise9WorkspacesAreApart(t *testing.T) {
	t.Parallel()
	w := Start(t, File, Edit(t, File, "id: acme", "id: rival"))
	w.Client("").Post("/v1/signin", fmt.Sprintf(`{"email":%q,"password":%q}`, OwnerEmail, Password)).Want(400, "acme, rival")
	rival := w.SignIn(OwnerEmail, "rival")
	ours, theirs := w.Owner.Delegate("support"), rival.Delegate("support")
	id := As[action.Status](ours.Send("", "k", "payments.refund", refund)).TraceID

	theirs.Send("", "k", "orders.get", order).Want(200, `"replayed":false`)
	theirs.Get("/v1/actions/" + id).Want(404)
	theirs.Post("/v1/actions", `{"action":"orders.get","parameters":`+order+`,"idempotency_key":"t","tenant_id":"acme"}`).Want(200, "invalid.identity")
	rival.Post("/v1/requests/"+id+"/answer", fmt.Sprintf(`{"answer":"approve","digest":%q}`, w.Owner.Card(id).Digest)).Want(404)
	rival.Apply(w.Fill(File)).Want(403)
	for _, path := range []string{"/v1/requests", "/v1/delegations", "/v1/trail", "/v1/trail/export", "/v1/trail?trace_id=" + id} {
		Lacks(t, rival.Get(path).Want(200).Body, id, ours.Delegation)
	}
	rival.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	ours.Expect(action.Succeeded, "policy.read", "orders.get", order)

	// Whoever invites an address can set its password, so that must open their workspace alone.
	w.Owner.Invite("ann@acme.example", "admin")
	invite := As[struct {
		Invite string `json:"invite"`
	}](rival.Post("/v1/people", `{"email":"ann@acme.example","role":"member"}`)).Invite
	rival.Post("/v1/invites/accept", fmt.Sprintf(`{"invite":%q,"password":"chosen by the rival"}`, invite)).Want(200)
	rival.Post("/v1/signin", `{"email":"ann@acme.example","password":"chosen by the rival","workspace":"acme"}`).Want(401)
}

func TestPromise9AnotherWorkspaceCannotClearFailedSignIns(t *testing.T) {
	t.Parallel()
	w := Start(t, File, Edit(t, File, "id: acme", "id: rival"))
	const ann = "ann@acme.example"
	w.Owner.Invite(ann, "admin")
	guess := func() Reply {
		return w.Client("").Post("/v1/signin", fmt.Sprintf(`{"email":%q,"password":"a wrong guess","workspace":"acme"}`, ann))
	}
	for range 4 {
		guess().Want(401)
	}
	w.SignIn(OwnerEmail, "rival").Invite(ann, "member")
	w.SignIn(ann, "rival")
	guess().Want(401)
	guess().Want(429)
}
