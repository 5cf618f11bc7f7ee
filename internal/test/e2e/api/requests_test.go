package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestOnlyTheApprovedMailGoes(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	var ids []string
	for _, name := range []string{"a", "B", "c"} {
		ids = append(ids, agent.Expect(action.Held, "floor.first_message", "messaging.send", mailTo(name+"@customer.example")).TraceID)
	}
	open := All[inbox.Card](w.Owner, "/v1/requests?limit=2")
	Equal(t, "order", open[0].TraceID+open[1].TraceID+open[2].TraceID, strings.Join(ids, ""))
	Equal(t, "recipient", open[1].To[0], inbox.Recipient{Address: "b@customer.example", Outside: true, First: true})
	w.Owner.Approve(ids[1])
	agent.Await(ids[1], action.Succeeded)
	Equal(t, "mail", fmt.Sprint(len(w.Mail.Messages()), w.Mail.Messages()[0].To), "1 [B@customer.example]")

	agent.Expect(action.Succeeded, "policy.external_send", "messaging.send", mailTo("Bo <B@Customer.Example>"))
	agent.Expect(action.Held, "floor.first_message", "messaging.send", `{"to":"b@customer.example","bcc":"d@customer.example","subject":"s","body":"b"}`)
	w.Owner.NewAgent("support", "{}").Expect(action.Held, "floor.first_message", "messaging.send", mailTo("b@customer.example"))
}

func TestWhatWasShownRunsOrNothing(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	first, second := agent.Propose("payments.refund", refund).TraceID, agent.Propose("payments.refund", refund).TraceID

	w.Owner.Apply(w.Fill(Edit(t, File, "default: USD", "default: EUR"))).Want(200)
	w.Owner.Approve(first)
	agent.Await(first, action.Succeeded)
	Contains(t, w.Shop.Calls("/refunds")[0].Body, `"currency":"USD"`)

	shown := w.Owner.Card(second).Digest
	w.Owner.Apply(w.Fill(Edit(t, File, "POST /refunds", "POST /elsewhere"))).Want(200)
	w.Owner.Answer(second, "approve").Want(409, "problem:changed")
	w.Owner.Post("/v1/requests/"+second+"/answer", fmt.Sprintf(`{"answer":"approve","digest":%q}`, shown)).Want(409)
	Contains(t, w.Owner.Card(second).Target, "/elsewhere")
	Equal(t, "calls before the new card is approved", len(w.Shop.Calls("/elsewhere")), 0)
	w.Owner.Approve(second)
	agent.Await(second, action.Succeeded)
}

func TestADenyBlocksApprovalWhileItStands(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "currency: USD}", "currency: USD, precedence: first}"))
	agent := w.Owner.Delegate("trusted")
	tooBig := agent.Expect(action.Held, "floor.money", "payments.refund", `{"order_id":"W1","amount":100001}`)
	w.Owner.Answer(tooBig.TraceID, "approve").Want(409, "rule.big_refunds")

	id := agent.Propose("payments.refund", refund).TraceID
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	w.Owner.Answer(id, "approve").Want(409, "kill_switch", `"state":"held"`)
	w.Owner.Do("DELETE", "/v1/campaigns/kill_switch", "").Want(204)
	w.Owner.Post("/v1/delegations/"+agent.Delegation+"/pause", "").Want(200)
	w.Owner.Approve(id)
	agent.Await(id, action.Succeeded)
}

func TestRacingAnswersHaveOneWinner(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	people := []*Client{w.Owner, w.Owner.Invite("a@acme.example", "admin"), w.Owner.Invite("b@acme.example", "admin")}
	approved := 0
	for round := range 10 {
		id := agent.Propose("payments.refund", fmt.Sprintf(`{"order_id":"W%d","amount":5}`, round)).TraceID
		replies := make([]Reply, 3)
		together(3, func(i int) { replies[i] = people[i].Answer(id, []string{"approve", "reject", "approve"}[i]) })
		answers := w.Owner.Card(id).Answers
		Equal(t, "answers", len(answers), 1)
		losers := 0
		for _, reply := range replies {
			if reply.Status != 200 {
				reply.Want(409, answers[0].By)
				losers++
			}
		}
		Equal(t, "losers", losers, 2)
		if answers[0].Answer == "approve" {
			agent.Await(id, action.Succeeded)
			approved++
		}
	}
	Equal(t, "refunds", len(w.Shop.Calls("/refunds")), approved)
}

func TestASlowPersonAndAnImpatientClient(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	id := As[action.Status](agent.Send("", "k", "payments.refund", refund)).TraceID
	agent.Get("/v1/actions/"+id+"?wait=1ms").Want(200, `"state":"held"`)
	agent.Send("", "k", "payments.refund", refund).Want(200, id)
	Equal(t, "cards", len(All[inbox.Card](w.Owner, "/v1/requests")), 1)
	w.Clock.Advance(90 * time.Second)
	w.Owner.Approve(id)
	agent.Await(id, action.Succeeded)
	agent.Send("", "k", "payments.refund", refund).Want(200, `"result":{"id":`)
	Equal(t, "refunds", len(w.Shop.Calls("/refunds")), 1)
}

func TestARejectedAgentCannotAskAgainForAnHour(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	id := agent.Propose("payments.refund", refund).TraceID
	w.Owner.Answer(id, "reject", `"note":"Wrong order"`).Want(200)
	Contains(t, agent.Await(id, action.Rejected).Explanation, "do not propose it again", "Wrong order")
	Contains(t, agent.Expect(action.Denied, "limit.rejected", "payments.refund", refund).Explanation, "do not retry")
	Equal(t, "cards", len(All[inbox.Card](w.Owner, "/v1/requests")), 0)
	agent.Expect(action.Held, "floor.money", "payments.refund", `{"order_id":"W2","amount":1999}`)
	w.Clock.Advance(time.Hour)
	agent.Expect(action.Held, "floor.money", "payments.refund", refund)
}

func TestWhoMayAnswer(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	delegator, other := w.Owner.Invite("dee@acme.example", "member"), w.Owner.Invite("mo@acme.example", "member")
	agent := delegator.NewAgent("trusted", "{}")
	id := agent.Propose("payments.refund", refund).TraceID
	Equal(t, "approvers", fmt.Sprint(delegator.Card(id).Approvers), "[dee@acme.example olga@acme.example]")
	other.Get("/v1/requests/" + id).Want(404)
	delegator.Approve(id)
	delegator.Answer(agent.Propose("roles.grant", `{}`).TraceID, "approve").Want(403, OwnerEmail)
}

func TestOwnershipOfRecords(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", Respond(201, `{"id":"n1"}`), Respond(201, `{"id":"n2"}`))
	agent.Propose("notes.create", note)
	w.Owner.Delegate("support").Expect(action.Held, "floor.foreign_record", "notes.delete", `{"id":"n1"}`)
	w.Owner.NewAgent("trusted", "{}").Expect(action.Succeeded, "policy.destructive", "notes.delete", `{"id":"n1"}`)
	agent.Expect(action.Held, "floor.foreign_record", "notes.delete", `{"id":"n1"}`)

	// An agent that is removed and added again starts from nothing.
	agent.Propose("notes.create", note)
	w.Owner.Apply(w.Fill(Edit(t, File, "  trusted:", "  renamed:"))).Want(200)
	agent.Get("/v1/actions/x").Want(401)
	w.Owner.Apply(w.Fill(File)).Want(200)
	again := w.Owner.NewAgent("trusted", "{}").Expect(action.Held, "floor.foreign_record", "notes.delete", `{"id":"n2"}`)
	Equal(t, "the other objection", again.Matched[1].Rule, "floor.first_run")
}

func TestADelegationHasAtMost500OpenRequests(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	together(26, func(int) {
		for range 20 {
			agent.Propose("contracts.sign", `{}`)
		}
	})
	open := All[inbox.Card](w.Owner, "/v1/requests?limit=1000")
	Equal(t, "open requests", len(open), 500)
	agent.Expect(action.Denied, "limit.open_requests", "contracts.sign", `{}`)
	agent.Expect(action.Succeeded, "policy.read", "orders.get", order)
	w.Owner.Approve(open[0].TraceID)
	agent.Expect(action.Held, "floor.commitment", "contracts.sign", `{}`)
}
