package api_test

import (
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// delegatedBy is the test's file with delegators for the named agents only.
func delegatedBy(t *testing.T, lists ...string) string {
	file := strings.ReplaceAll(File, "    delegators: [\"role:member\"]\n", "")
	for i := 0; i < len(lists); i += 2 {
		file = Edit(t, file, "\n  "+lists[i]+":\n", "\n  "+lists[i]+":\n    delegators: "+lists[i+1]+"\n")
	}
	return file
}

func TestOnlyItsDelegatorsDelegateAnAgent(t *testing.T) {
	t.Parallel()
	w := Start(t, delegatedBy(t))
	mo, nat := w.Owner.Invite("mo@acme.example", "member"), w.Owner.Invite("nat@acme.example", "member")
	adam, abe := w.Owner.Invite("adam@acme.example", "admin"), w.Owner.Invite("abe@acme.example", "auditor")
	callers := []*Client{w.Owner, adam, mo, mo.NewToken(`["delegate"]`), nat, abe}
	for _, c := range []struct {
		agent, want string
		lists       []string
	}{
		{"buyer", "yy----", nil},
		{"buyer", "yy----", []string{"buyer", "[]", "support", `["role:member"]`}},
		{"buyer", "yy----", []string{"buyer", `["role:owner"]`}},
		{"buyer", "yyyy--", []string{"buyer", "[MO@acme.example, abe@acme.example]"}},
		{"buyer", "yyyyy-", []string{"buyer", `["role:member"]`}},
		{"buyer", "yy----", []string{"helper", `["role:member"]`}},
		{"helper", "yy----", []string{"helper", `["role:member"]`}},
		{"helper", "yy----", []string{"buyer", `["role:member"]`}},
		{"helper", "yyyy--", []string{"buyer", "[mo@acme.example]", "helper", `["role:member"]`}},
		{"helper", "yy--y-", []string{"buyer", `["role:member"]`, "helper", "[nat@acme.example]"}},
	} {
		w.Owner.Apply(w.Fill(delegatedBy(t, c.lists...))).Want(200)
		var got string
		for _, caller := range callers {
			got += map[int]string{200: "y", 403: "-"}[caller.Post("/v1/delegations", `{"agent":"`+c.agent+`","title":"A job"}`).Status]
		}
		Equal(t, c.agent+" under "+strings.Join(c.lists, " "), got, c.want)
	}
	mo.Post("/v1/delegations", `{"agent":"support","title":"A job"}`).Want(403, "agents.support.delegators")
	mo.Get("/v1/agents").Want(200, `"delegators":["nat@acme.example"]`)
	for _, word := range []string{"delegator", "role:auditor", "mo"} {
		w.Owner.Apply(w.Fill(delegatedBy(t, "buyer", `["`+word+`"]`))).Want(400, "a role that can delegate")
	}
}

func TestADelegationPausesWhenItsDelegatorMayNoLongerDelegateItsAgent(t *testing.T) {
	for _, role := range []string{"member", "admin"} {
		t.Run(role, func(t *testing.T) {
			OnBoth(t, func(t *testing.T, db string) {
				named, unnamed := delegatedBy(t, "trusted", "[mo@acme.example]", "buyer", "[mo@acme.example]"), delegatedBy(t, "buyer", "[mo@acme.example]")
				w := NewOn(t, db).Start(named)
				w.Owner.Delegate("trusted")
				mo := w.Owner.Invite("mo@acme.example", role)
				agent, kept := mo.NewAgent("trusted", "{}"), mo.NewAgent("buyer", "{}")
				path := "/v1/delegations/" + agent.Delegation
				wire := agent.Expect(action.Held, "floor.money", "payments.refund", refund).TraceID
				read := As[action.Status](agent.Send("?wait=30s", "read", "orders.get", order)).TraceID
				w.Shop.Next("/notes", Respond(503, "{}", "Retry-After", "600"))
				queued := As[action.Status](agent.Send("?wait=0s", "k", "notes.create", note)).TraceID
				Eventually(t, "it has had a try", func() bool { return len(rowsOf(w.Owner, "attempt.failed")) == 1 })

				w.Owner.Apply(w.Fill(unnamed)).Want(200)
				if role == "admin" {
					agent.Status(read)
					w.Owner.Do("PATCH", "/v1/people/mo@acme.example", `{"role":"member"}`).Want(200)
				}
				agent.Expect(action.Denied, "delegation.paused", "orders.get", order)
				kept.Expect(action.Succeeded, "policy.read", "orders.get", order)
				agent.Get("/v1/actions/" + read).Want(403)
				agent.Send("", "read", "orders.get", order).Want(403)
				agent.Post("/v1/actions/"+wire+"/withdraw", "").Want(403)
				agent.Post("/v1/usage", `{"amount":"1","idempotency_key":"u"}`).Want(403)
				for _, step := range []string{"/resume", "/rotate", "/done", "/take-over"} {
					mo.Post(path+step, "").Want(403)
				}
				mo.Answer(wire, "approve").Want(403)
				w.Owner.Post(path+"/resume", "").Want(409, "take it over")
				Eventually(t, "it is an insight", func() bool { return len(lostDelegators(w.Owner)) == 1 })
				w.Clock.Advance(30 * time.Minute)
				Equal(t, "why it stopped", w.Ended(queued, action.Denied).Error.Code, "delegator.removed")

				w.Restart()
				w.Owner.Apply(w.Fill(named)).Want(200)
				mo.Post(path+"/resume", "").Want(200, `"state":"waiting_on_you"`)
				mo.Approve(wire)
				agent.Await(wire, action.Succeeded)
			})
		})
	}
}

func TestAFormerDelegatorsKeyMakesNoLookup(t *testing.T) {
	t.Parallel()
	for _, gate := range []string{store.LocalGate, store.EngineGate} {
		w := New(t)
		config := w.Config(withLookups(t, File))
		config.Gate = gate
		w.Node = w.Run(config)
		w.Owner = w.SignIn(OwnerEmail, "")
		agent := w.Owner.Invite("mo@acme.example", "member").NewAgent("support", "{}")
		w.Owner.Do("DELETE", "/v1/people/mo@acme.example", "").Want(204)
		if reply := agent.Send("?wait=30s", "k", "payments.refund", refund); gate == store.LocalGate {
			reply.Want(403)
		} else {
			reply.Want(200, `"reason":"delegation.paused"`)
		}
		Equal(t, "calls", len(w.Shop.Calls("/")), 0)
	}
}

func TestRotatingEndsTheOldKeyAtOnce(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	for _, body := range []string{"", "{}"} {
		agent := w.Owner.Delegate("support")
		held := agent.Propose("payments.refund", refund).TraceID
		waited := make(chan Reply)
		go func() { waited <- agent.Get("/v1/actions/" + held + "?wait=30s") }()
		path := "/v1/delegations/" + agent.Delegation + "/rotate"
		between := &Agent{Client: w.Client(As[delegation.Delegation](w.Owner.Post(path, `{"overlap":"1h"}`)).Key)}
		agent.Status(held)
		latest := &Agent{Client: w.Client(As[delegation.Delegation](w.Owner.Post(path, body)).Key)}
		w.Clock.Advance(-time.Minute)
		agent.Send("", "k", "orders.get", order).Want(401)
		between.Send("", "k", "orders.get", order).Want(401)
		w.Owner.Approve(held)
		latest.Await(held, action.Succeeded)
		(<-waited).Want(401)
	}
}

func TestAKeyThatAnAdminMadeForAnotherEndsWithTheirRole(t *testing.T) {
	for method, body := range map[string]string{"DELETE": "", "PATCH": `{"role":"member"}`} {
		t.Run(method, func(t *testing.T) {
			OnBoth(t, func(t *testing.T, db string) {
				w := NewOn(t, db).Start(File)
				adam, path := w.Owner.Invite("adam@acme.example", "admin"), "/v1/delegations/"+w.Owner.Delegate("support").Delegation+"/rotate"
				his := &Agent{Client: w.Client(As[delegation.Delegation](adam.Post(path, "")).Key)}
				his.Expect(action.Succeeded, "policy.read", "orders.get", order)
				w.Owner.Do(method, "/v1/people/adam@acme.example", body)
				his.Send("", "k", "orders.get", order).Want(401)
				w.Owner.Get("/v1/insights").Want(200, string(store.KeyEnded))
				hers := &Agent{Client: w.Client(As[delegation.Delegation](w.Owner.Post(path, "")).Key)}
				hers.Expect(action.Succeeded, "policy.read", "orders.get", order)
				w.Owner.Get("/v1/insights").Want(200, `"items":[]`)
			})
		})
	}
}

func TestADelegationsLife(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	path := "/v1/delegations/" + agent.Delegation
	w.Owner.Invite("mo@acme.example", "member").Do("PATCH", path, `{"toggles":{"cap":"1"}}`).Want(404)
	w.Owner.Do("PATCH", path, `{"toggles":{"ask_over":"5","cap":100}}`).Want(200)
	w.Owner.Do("PATCH", path, `{"toggles":{"stop_while_waiting":true,"cap":null}}`).Want(200, `"toggles":{"ask_over":"5","stop_while_waiting":true}`)
	held := agent.Expect(action.Held, "toggle.spend", "addresses.verify", price("6"))
	agent.Expect(action.Held, "toggle.waiting", "notes.create", note)

	w.Owner.Post(path+"/pause", "").Want(200, `"paused"`)
	agent.Expect(action.Denied, "delegation.paused", "orders.get", order)
	w.Owner.Post(path+"/resume", "").Want(200, `"waiting_on_you"`)

	rotated := w.Client(As[delegation.Delegation](w.Owner.Post(path+"/rotate", `{"overlap":"10m"}`)).Key)
	agent.Get("/v1/actions/" + held.TraceID).Want(200)
	w.Clock.Advance(10 * time.Minute)
	agent.Get("/v1/actions/" + held.TraceID).Want(401)
	rotated.Get("/v1/actions/" + held.TraceID).Want(200)
	w.Owner.NewAgent("trusted", "{}").Get("/v1/actions/" + held.TraceID).Want(404)

	w.Owner.Post(path+"/done", "").Want(200, `"open_requests":0`)
	Equal(t, "its request", w.Owner.Card(held.TraceID).State, action.Withdrawn)
	rotated.Get("/v1/actions/" + held.TraceID).Want(401)
	w.Owner.Post(path+"/resume", "").Want(409)
}
