package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func holdFor(name, approvers string) string {
	return fmt.Sprintf("{name: %s, actions: [payments.refund], then: hold, approvers: %s}", name, approvers)
}

func TestARuleThatNamesApproversMeansThosePeople(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, holdFor("large", "[[cfo@acme.example]]")))
	cfo, admin, agent := w.Owner.Invite("cfo@acme.example", "member"), w.Owner.Invite("adam@acme.example", "admin"), w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", refund).TraceID
	Equal(t, "approvers", fmt.Sprint(admin.Card(id).Approvers), "[cfo@acme.example]")
	for _, other := range []*Client{admin, w.Owner} {
		other.Answer(id, "approve").Want(403, "rule.large", "cfo@acme.example")
		other.Answer(id, "approve", editTo(`{"order_id":"W1","amount":1}`)).Want(403)
	}
	Equal(t, "calls", len(w.Shop.Calls("/refunds")), 0)
	cfo.Approve(id)
	agent.Await(id, action.Succeeded)

	id = agent.Propose("payments.refund", refund).TraceID
	admin.Answer(id, "reject").Want(200, `"state":"rejected"`)
}

func TestEachRuleKeepsItsOwnStepsAndQuorum(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(withRule(t, holdFor("finance", "[[ann@acme.example, bo@acme.example], [dee@acme.example]], quorum: 2")+"\n  - "+
			holdFor("legal", "[[bo@acme.example, cy@acme.example], [role:admin]]")))
		people := map[string]*Client{}
		for _, name := range []string{"ann", "bo", "cy", "dee"} {
			people[name] = w.Owner.Invite(name+"@acme.example", "member")
		}
		agent := w.Owner.Delegate("trusted")
		both := agent.Propose("payments.refund", refund).TraceID
		people["bo"].Answer(both, "approve").Want(200, `"state":"held"`, `"quorum":2`)
		people["ann"].Approve(both)
		agent.Await(both, action.Succeeded)

		late := agent.Propose("payments.refund", refund).TraceID
		people["cy"].Approve(late)
		people["ann"].Answer(late, "approve").Want(200, `"state":"held"`, `"quorum":3`)
		w.Clock.Advance(2*day + 1)
		w.Owner = w.SignIn(OwnerEmail, "")
		Eventually(t, "the escalation", func() bool { return strings.Contains(w.Owner.Story(late), "escalated") })
		// The rule that is satisfied has not gone on to the admins.
		w.Owner.Answer(late, "approve").Want(403)
		w.SignIn("dee@acme.example", "").Approve(late)
		agent.Await(late, action.Succeeded)
		w.CheckTrail()
	})
}

func TestARequestThatNobodyCouldApproveSaysSo(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(withRule(t, holdFor("large", "[[cfo@acme.example]]")))
		id := w.Owner.Delegate("trusted").Propose("payments.refund", refund).TraceID
		expect := func(stuck bool) {
			t.Helper()
			Equal(t, "the card", w.Owner.Card(id).Unapprovable, stuck)
			Eventually(t, "the insight", func() bool {
				return strings.Contains(w.Owner.Get("/v1/insights").Body, "request.unapprovable") == stuck
			})
		}
		expect(true)
		w.Owner.Get("/v1/insights").Want(200, "rule.large asks for 1 of cfo@acme.example")
		w.Owner.Invite("cfo@acme.example", "member")
		expect(false)
		w.Owner.Do("DELETE", "/v1/people/cfo@acme.example", "").Want(204)
		expect(true)
		w.Owner.Answer(id, "reject").Want(200)
		expect(false)
		w.CheckTrail()
	})
}
