package api_test

import (
	"slices"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func lostDelegators(c *Client) []store.Insight {
	return slices.DeleteFunc(All[store.Insight](c, "/v1/insights"), func(i store.Insight) bool { return i.Kind != store.DelegatorRemoved })
}

func TestADelegationPausesWhenItsDelegatorGoes(t *testing.T) {
	for method, body := range map[string]string{"DELETE": "", "PATCH": `{"role":"auditor"}`} {
		t.Run(method, func(t *testing.T) {
			OnBoth(t, func(t *testing.T, db string) {
				w := NewOn(t, db).Start(File)
				others, mo := w.Owner.Delegate("trusted"), w.Owner.Invite("mo@acme.example", "member")
				agent, paused, done := mo.NewAgent("trusted", "{}"), mo.NewAgent("trusted", "{}"), mo.NewAgent("trusted", "{}")
				path := "/v1/delegations/" + agent.Delegation
				mo.Post("/v1/delegations/"+paused.Delegation+"/pause", "").Want(200)
				mo.Post("/v1/delegations/"+done.Delegation+"/done", "").Want(200)
				rotated := w.Client(As[delegation.Delegation](mo.Post(path+"/rotate", `{"overlap":"1h"}`)).Key)
				w.Owner.Post(path+"/take-over", "").Want(409, "nothing to take over")
				agent.Expect(action.Succeeded, "policy.read", "orders.get", order)

				w.Owner.Do(method, "/v1/people/mo@acme.example", body)
				agent.Expect(action.Denied, "delegation.paused", "orders.get", order)
				others.Expect(action.Succeeded, "policy.read", "orders.get", order)
				insights := lostDelegators(w.Owner)
				Equal(t, "insights", len(insights), 2)
				Equal(t, "the insight's delegation", insights[1].Delegation, agent.Delegation)
				w.Owner.Get("/v1/delegations/"+done.Delegation).Want(200, `"state":"done"`, `"delegator_removed":false`)

				// Someone new with the same address is not its delegator.
				if method == "DELETE" {
					w.Owner.Invite("mo@acme.example", "member").Post(path+"/resume", "").Want(404)
				}
				w.Owner.Get(path).Want(200, `"state":"paused"`, `"delegator_removed":true`)
				w.Owner.Post(path+"/resume", "").Want(409, "take it over")
				w.Owner.Post(path+"/rotate", "").Want(409, "take it over")

				adam := w.Owner.Invite("adam@acme.example", "admin")
				taken := As[delegation.Delegation](adam.Post(path+"/take-over", "").Want(200, `"state":"running"`, `"delegator":"adam@acme.example"`))
				adam.Post(path+"/take-over", "").Want(409)
				agent.Send("", "k", "orders.get", order).Want(401)
				(&Agent{Client: rotated}).Send("", "k", "orders.get", order).Want(401)
				(&Agent{Client: w.Client(taken.Key)}).Expect(action.Succeeded, "policy.read", "orders.get", order)
				adam.Post("/v1/delegations/"+paused.Delegation+"/revoke", "").Want(200)
				Equal(t, "insights left", len(lostDelegators(w.Owner)), 0)
			})
		})
	}
}

func TestADelegatorWhoGetsTheirRoleBackResumes(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	mo := w.Owner.Invite("mo@acme.example", "member")
	path := "/v1/delegations/" + mo.NewAgent("support", "{}").Delegation
	w.Owner.Do("PATCH", "/v1/people/mo@acme.example", `{"role":"auditor"}`).Want(200)
	w.Owner.Do("PATCH", "/v1/people/mo@acme.example", `{"role":"member"}`).Want(200)
	mo.Get(path).Want(200, `"state":"paused"`, `"delegator_removed":false`)
	mo.Post(path+"/resume", "").Want(200, `"state":"running"`)
	Equal(t, "insights", len(lostDelegators(mo)), 0)
}

func TestWhatIsQueuedOnARemovedPersonsWordStops(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	w.Owner.Delegate("trusted")
	mo := w.Owner.Invite("mo@acme.example", "member")
	agent, later := mo.NewAgent("trusted", "{}"), Respond(503, "{}", "Retry-After", "600")
	w.Shop.Next("/notes", later)
	w.Shop.Next("/refunds", later, later)
	permitted := As[action.Status](agent.Send("?wait=0s", "k", "notes.create", note)).TraceID
	var hers, owners, open string
	for _, id := range []*string{&hers, &owners, &open} {
		*id = agent.Expect(action.Held, "floor.money", "payments.refund", refund).TraceID
	}
	mo.Approve(hers)
	w.Owner.Approve(owners)
	Eventually(t, "each has had a try", func() bool { return len(rowsOf(w.Owner, "attempt.failed")) == 3 })

	w.Owner.Do("DELETE", "/v1/people/mo@acme.example", "").Want(204)
	w.Clock.Advance(30 * time.Minute)
	for _, id := range []string{permitted, hers} {
		Equal(t, "why it stopped", w.Ended(id, action.Denied).Error.Code, "delegator.removed")
	}
	w.Ended(owners, action.Succeeded)
	w.Owner.Approve(open)
	w.Ended(open, action.Succeeded)
	Equal(t, "calls", len(w.Shop.Calls("/")), 5)
}

func TestManyDelegationsPauseAtOnceAndAreRecordedInSteps(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		const many = 160
		w := NewOn(t, db).Start(File)
		mo := w.Owner.Invite("mo@acme.example", "member")
		var last *Agent
		for range many {
			last = mo.NewAgent("support", "{}")
		}
		last.Expect(action.Succeeded, "policy.read", "orders.get", order)
		w.Owner.Do("DELETE", "/v1/people/mo@acme.example", "").Want(204)
		last.Expect(action.Denied, "delegation.paused", "orders.get", order)
		Eventually(t, "each has its insight", func() bool { return len(lostDelegators(w.Owner)) == many })
		paused := rowsOf(w.Owner, "delegation.paused")
		Equal(t, "rows", len(paused), many)
		Equal(t, "one transaction wrote them all", paused[0].At == paused[many-1].At, false)
	})
}
