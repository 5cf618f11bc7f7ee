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

func retry(by *Client, id, body string) Reply { return by.Post("/v1/dead-letter/"+id+"/retry", body) }

// standing gives a card's state, approvals, quorum and approvers, without their domain.
func standing(card inbox.Card) string {
	return strings.ReplaceAll(fmt.Sprintf("%s %d/%d %v", card.State, card.Approvals, card.Quorum, card.Approvers), "@acme.example", "")
}

func awaitRerouting(w *World) {
	w.T.Helper()
	Eventually(w.T, "every request is rerouted", func() bool {
		return len(w.Values(`SELECT r.id FROM requests r, workspaces w WHERE r.settled_at = 0 AND r.routed_version < w.version`)) == 0
	})
}

func TestARetryNeedsTodaysQuorum(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	ann, _ := inviteAnnAndBo(w)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/refunds", Respond(400, "no"), Respond(400, "no"))
	id := w.Approved(agent, action.Failed, "payments.refund", largeRefund).TraceID
	w.Owner.Apply(w.Fill(withRule(t, adminsTooRule))).Want(200)
	card := As[inbox.Card](retry(w.Owner.Invite("max@acme.example", "admin"), id, ""))
	Equal(t, "after the retry", standing(card), "held 1/2 [ann bo max olga]")
	Equal(t, "who may approve", fmt.Sprint(card.MayApprove(OwnerEmail), card.MayApprove("max@acme.example"), card.MayApprove("x")), "false true false")
	w.Owner.Answer(id, "approve").Want(409, "2 different people")
	Equal(t, "refunds", len(w.Shop.Calls("/refunds")), 1)
	w.CheckTrail()
	ann.Approve(id)
	agent.Await(id, action.Failed)
	retry(w.Owner, id, "").Want(200, `"state":"queued"`)
	agent.Await(id, action.Succeeded)
	w.CheckTrail()
}

func TestARetryCountsOnlyTodaysApproversOfThisContent(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule))
	ann, bo := inviteAnnAndBo(w)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/refunds", Respond(400, "no"), Respond(400, "no"))
	id := agent.Propose("payments.refund", largeRefund).TraceID
	ann.Approve(id)
	bo.Approve(id)
	agent.Await(id, action.Failed)
	withoutBo := withRule(t, Edit(t, adminsTooRule, ", bo@acme.example", ""))
	w.Owner.Apply(w.Fill(withoutBo)).Want(200)
	Equal(t, "without bo", standing(As[inbox.Card](retry(w.Owner, id, ""))), "held 1/2 [ann olga]")
	w.Owner.Approve(id)
	agent.Await(id, action.Failed)

	w.Owner.Apply(w.Fill(Edit(t, withoutBo, "POST /refunds", "POST /elsewhere"))).Want(200)
	retry(w.Owner, id, "").Want(409, "problem:changed", "now sends it to", "/elsewhere")
	Equal(t, "sent elsewhere", standing(As[inbox.Card](retry(w.Owner, id, ""))), "held 0/2 [ann olga]")
	w.CheckTrail()
}

func TestARetryOfAPermitNeedsTodaysQuorum(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", Respond(400, "no"), Respond(400, "no"))
	id := agent.Propose("notes.create", note).TraceID
	w.Owner.Apply(w.Fill(withRule(t, `{name: r, actions: [notes.create], then: hold}`))).Want(200)
	retry(w.Owner, id, "").Want(200, `"state":"queued"`)
	agent.Await(id, action.Failed)
	w.Owner.Apply(w.Fill(withRule(t, `{name: r, actions: [notes.create], then: hold, quorum: 2}`))).Want(200)
	Equal(t, "after a second retry", standing(As[inbox.Card](retry(w.Owner, id, ""))), "held 0/2 [olga]")
}

func TestANewFileChangesWhoMayAnswerAtOnce(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule))
	ann, bo := inviteAnnAndBo(w)
	cy := w.Owner.Invite("cy@acme.example", "member")
	id := w.Owner.Delegate("trusted").Propose("payments.refund", largeRefund).TraceID
	ann.Approve(id)
	w.Owner.Apply(w.Fill(withRule(t, Edit(t, pairRule, "ann@", "cy@", "quorum: 2", "quorum: 3")))).Want(200)
	Equal(t, "the card", standing(bo.Card(id)), "held 0/3 [bo cy]")
	ann.Answer(id, "reject").Want(403, "cy@acme.example")
	ann.Post("/v1/requests/"+id+"/reveal", "").Want(403)
	ann.Answer(id, "approve").Want(403)
	cy.Post("/v1/requests/"+id+"/reveal", "").Want(200)
	Equal(t, "after cy", standing(As[inbox.Card](cy.Answer(id, "approve"))), "held 1/3 [bo cy]")
	Equal(t, "reroutings", strings.Count(bo.Story(id), "request.rerouted"), 1)
}

func TestNewApproversAreToldWithoutAnyoneAnswering(t *testing.T) {
	t.Parallel()
	w := Start(t, withLookups(t, File))
	inviteAnnAndBo(w)
	agent := w.Owner.Delegate("trusted")
	stock(w, `"total":500`, `"total":5`)
	dear, cheap := agent.Propose("orders.cancel", order).TraceID, agent.Propose("orders.cancel", order).TraceID
	for range 60 {
		agent.Propose("contracts.sign", `{}`)
	}
	rule := `{name: dear, actions: [orders.cancel], if: lookup.total > 100, then: hold, approvers: [[ann@acme.example]]}`
	w.Owner.Apply(w.Fill(withLookups(t, withRule(t, rule)) + notifyByMail)).Want(200)
	awaitRerouting(w)
	Equal(t, "stories", w.Owner.Story(dear)+", "+w.Owner.Story(cheap), "verdict request.rerouted, verdict")
	Equal(t, "told", recipientsOf(awaitMail(w, 1)), "ann@acme.example")
	Equal(t, "lookups", len(w.Shop.Calls("/orders")), 2)
}

func TestRulesThatCannotRunKeepTheirApprovers(t *testing.T) {
	t.Parallel()
	file := withRule(t, pairRule)
	w := Start(t, file)
	inviteAnnAndBo(w)
	id := w.Owner.Invite("dee@acme.example", "member").NewAgent("trusted", "{}").Propose("payments.refund", largeRefund).TraceID
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	invalid := Edit(t, file, "required: [order_id, amount]", "required: [order_id, amount, why]")
	for _, c := range [][3]string{
		{"the kill switch", Edit(t, file, "expire_after: 7d", "expire_after: 8d"), "[ann bo]"},
		{"an error", Edit(t, file, "params.amount > 10000,", "params.amount / 0 > 1,"), "[ann bo]"},
		{"invalid, and the rule renamed", Edit(t, invalid, "name: pair", "name: two"), "[ann bo]"},
		{"invalid, and other approvers", Edit(t, invalid, "ann@acme.example, ", ""), "[bo]"},
	} {
		w.Owner.Apply(w.Fill(c[1])).Want(200)
		Equal(t, c[0], standing(w.Owner.Card(id)), "held 0/2 "+c[2])
		awaitRerouting(w)
		Equal(t, c[0]+", as stored", standing(w.Owner.Card(id)), "held 0/2 "+c[2])
	}
}

func TestARuleAboutTheTimeBindsACardOnceItMatches(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, Edit(t, pairRule, "params.amount > 10000", "now.getHours() == 15")))
	ann, _ := inviteAnnAndBo(w)
	id := w.Owner.Delegate("trusted").Propose("payments.refund", refund).TraceID
	Equal(t, "before", standing(w.Owner.Card(id)), "held 0/1 [olga]")
	ann.Get("/v1/requests/" + id).Want(404)
	w.Clock.Advance(time.Hour)
	Eventually(t, "it is in her list", func() bool { return len(All[inbox.Card](ann, "/v1/requests")) == 1 })
	ann.Approve(id)
	w.Clock.Advance(time.Hour)
	Equal(t, "after", standing(ann.Card(id)), "held 1/2 [ann bo]")
}
