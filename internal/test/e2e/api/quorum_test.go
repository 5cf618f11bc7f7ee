package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	largeRefund = `{"order_id":"W1","amount":30000}`
	pairRule    = `{name: pair, actions: [payments.refund], if: params.amount > 10000, then: hold, quorum: 2, approvers: [[ann@acme.example, bo@acme.example]]}`
	// adminsTooRule is pairRule with admins and owners.
	adminsTooRule = `{name: pair, actions: [payments.refund], if: params.amount > 10000, then: hold, quorum: 2, approvers: [[ann@acme.example, bo@acme.example, role:admin]]}`
)

func withRule(t *testing.T, rule string) string {
	return Edit(t, File, "rules:\n", "rules:\n  - "+rule+"\n")
}

func inviteAnnAndBo(w *World) (ann, bo *Client) {
	return w.Owner.Invite("ann@acme.example", "member"), w.Owner.Invite("bo@acme.example", "member")
}

func TestAQuorumCountsDifferentPeople(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule))
	ann, bo := inviteAnnAndBo(w)
	dee := w.Owner.Invite("dee@acme.example", "member")
	agent := dee.NewAgent("trusted", "{}")
	id := agent.Propose("payments.refund", largeRefund).TraceID
	dee.Answer(id, "approve").Want(403, "ann@acme.example")
	ann.Answer(id, "approve").Want(200, `"state":"held"`, `"quorum":2`)
	ann.Answer(id, "approve").Want(409, "2 different people")
	w.Restart()
	Equal(t, "refunds on one approval", len(w.Shop.Calls("/refunds")), 0)
	bo.Approve(id)
	agent.Await(id, action.Succeeded)
	w.CheckTrail()
}

func TestApprovalsAtOnceReleaseOnce(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule))
	ann, bo := inviteAnnAndBo(w)
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", largeRefund).TraceID
	together(3, func(i int) { []*Client{ann, bo, w.Owner}[i].Answer(id, "approve") })
	agent.Await(id, action.Succeeded)
	Equal(t, "answers", len(ann.Card(id).Answers), 2)
	Equal(t, "refunds", len(w.Shop.Calls("/refunds")), 1)
}

func TestOneRejectionSettlesAQuorum(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule))
	ann, bo := inviteAnnAndBo(w)
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", largeRefund).TraceID
	ann.Answer(id, "approve", `"note":"Looks fine"`).Want(200)
	bo.Answer(id, "reject").Want(200)
	Contains(t, agent.Await(id, action.Rejected).Explanation, `ann@acme.example, who approved it: "Looks fine"`)
	Equal(t, "the reason", bo.Card(id).Note, "")
	w.Owner.Answer(id, "approve").Want(409, "bo@acme.example rejected")
}

func TestTheApprovalOfSomeoneWhoHasLeftDoesNotCount(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule))
	ann, bo := inviteAnnAndBo(w)
	id := w.Owner.Delegate("trusted").Propose("payments.refund", largeRefund).TraceID
	ann.Approve(id)
	w.Owner.Do("DELETE", "/v1/people/ann@acme.example", "").Want(204)
	bo.Answer(id, "approve").Want(200, `"state":"held"`)
}

func TestARuleCannotGiveAnAdminActionToAMember(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, `{name: r, actions: [roles.grant], then: hold, approvers: [[ann@acme.example]]}`))
	ann, _ := inviteAnnAndBo(w)
	id := w.Owner.Delegate("trusted").Propose("roles.grant", `{}`).TraceID
	ann.Post("/v1/requests/"+id+"/answer", `{"answer":"approve","digest":"`+w.Owner.Card(id).Digest+`"}`).Want(404)
	Equal(t, "approvers", fmt.Sprint(w.Owner.Card(id).Approvers, w.Owner.Card(id).Unapprovable), "[] true")
}

func TestANewRuleBindsAnOpenRequest(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	ann, bo := inviteAnnAndBo(w)
	dee := w.Owner.Invite("dee@acme.example", "member")
	agent := dee.NewAgent("trusted", "{}")
	id := agent.Propose("payments.refund", largeRefund).TraceID
	w.Owner.Apply(w.Fill(withRule(t, pairRule))).Want(200)
	dee.Answer(id, "approve").Want(403, "ann@acme.example")
	Equal(t, "story", w.Owner.Story(id), "verdict request.rerouted")
	ann.Answer(id, "approve").Want(200, `"state":"held"`)
	bo.Approve(id)
	agent.Await(id, action.Succeeded)
}

func TestWaitingOutARuleChangesNeitherQuorumNorApprovers(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, Edit(t, pairRule, "params.amount > 10000", "now.getHours() == 14")))
	ann, bo := inviteAnnAndBo(w)
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", refund).TraceID
	w.Clock.Advance(time.Hour)
	ann.Answer(id, "approve").Want(200, `"state":"held"`)
	bo.Approve(id)
	agent.Await(id, action.Succeeded)
}
