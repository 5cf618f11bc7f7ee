package api_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/manage/account"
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

func invite(by *Client, email, role string) string {
	return As[account.Person](by.Post("/v1/people", fmt.Sprintf(`{"email":%q,"role":%q}`, email, role))).Invite
}

func listed(c *Client, email string) account.Person {
	people := All[account.Person](c, "/v1/people")
	return people[slices.IndexFunc(people, func(p account.Person) bool { return p.Email == email })]
}

func TestInvitationsEndWithTheRightToSendThem(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	otto := w.Owner.Invite("otto@acme.example", "owner")
	admin, kept, member := invite(otto, "a@acme.example", "admin"), invite(otto, "k@acme.example", "member"), invite(otto, "m@acme.example", "member")
	anothers := invite(w.Owner, "o@acme.example", "admin")
	w.Owner.Do("PATCH", "/v1/people/otto@acme.example", `{"role":"admin"}`).Want(200)
	acceptLink(w, admin).Want(401)
	acceptLink(w, kept).Want(200)

	w.Owner.Do("DELETE", "/v1/people/otto@acme.example", "").Want(204)
	acceptLink(w, member).Want(401)
	Equal(t, "it is listed as expired", listed(w.Owner, "m@acme.example").InviteExpired, true)
	Equal(t, "rows", len(rowsOf(w.Owner, "invite.ended")), 2)
	acceptLink(w, anothers).Want(200)
}

func TestAnExpiredInvitationSaysSoAndIsSentAgain(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	link := invite(w.Owner, "mo@acme.example", "member")
	mo := listed(w.Owner, "mo@acme.example")
	Equal(t, "expired at once", mo.InviteExpired, false)
	Equal(t, "its life", mo.InviteExpiresAt.Sub(w.Clock.Now()).Round(time.Hour), 7*day)
	w.Clock.Advance(7 * day)
	w.Owner = w.SignIn(OwnerEmail, "")
	acceptLink(w, link).Want(401, "invitation to Acme Outfitters has expired: ask "+OwnerEmail)
	Equal(t, "expired after a week", listed(w.Owner, "mo@acme.example").InviteExpired, true)
	Lacks(t, acceptLink(w, invite(w.Owner, "mo@acme.example", "member")).Want(200).Body, "reset")
	Equal(t, "expired after joining", listed(w.Owner, "mo@acme.example").InviteExpired, false)
}

func TestAWorkspaceKeepsAnOperator(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	const olga, adams = "/v1/people/" + OwnerEmail, "/v1/people/adam@acme.example"
	otto, adam := w.Owner.Invite("otto@acme.example", "owner"), w.Owner.Invite("adam@acme.example", "admin")
	otto.Do("DELETE", olga, "").Want(409, "last operator", "recover --operator")
	otto.Do("PATCH", olga, `{"role":"member"}`).Want(409, "last operator")
	otto.Do("PATCH", adams, `{"operator":true}`).Want(403)
	w.Owner.Do("PATCH", olga, `{"role":"admin","operator":false}`).Want(409, "last operator")
	Equal(t, "her role after the refusal", listed(otto, OwnerEmail).Role, identity.Owner)
	w.Owner.Do("PATCH", olga, `{}`).Want(400, "nothing to change")

	operatorsPart := w.Fill(Edit(t, File, "inside: [acme.example]", "inside: [acme.example, b.example]"))
	adam.Apply(operatorsPart).Want(403)
	w.Owner.Do("PATCH", adams, `{"operator":true}`).Want(200, `"operator":true`, `"role":"admin"`)
	adam.Apply(operatorsPart).Want(200)
	otto.Do("PATCH", olga, `{"role":"member"}`).Want(200, `"operator":false`)
	otto.Do("PATCH", olga, `{"role":"owner"}`).Want(200, `"operator":false`)
	adam.Do("PATCH", adams, `{"operator":false}`).Want(409, "last operator")
}

func TestAllowedOffersWhatARoleMayDo(t *testing.T) {
	t.Parallel()
	person := func(id string, role identity.Role, operator, invited bool) account.Person {
		return account.Person{Account: identity.Account{ID: id, Email: id, Role: role, Operator: operator}, Invited: invited}
	}
	operator, owner := person("operator", identity.Owner, true, false), person("owner", identity.Owner, false, false)
	admin, member := person("admin", identity.Admin, false, false), person("member", identity.Member, false, false)
	guest, second := person("guest", identity.Admin, false, true), person("second", identity.Admin, true, false)
	all, low, high := identity.Roles(), identity.Roles()[:2], identity.Roles()[2:]
	for _, c := range []struct {
		by, target account.Person
		others     []account.Person
		want       account.Controls
	}{
		{operator, operator, []account.Person{admin}, account.Controls{}},
		{operator, operator, []account.Person{owner}, account.Controls{Roles: high}},
		{operator, operator, []account.Person{owner, second}, account.Controls{Roles: all, Remove: true, DropOperator: true}},
		{operator, admin, nil, account.Controls{Roles: all, Remove: true, Reset: true, GrantOperator: true}},
		{operator, member, nil, account.Controls{Roles: all, Remove: true, Reset: true}},
		{operator, guest, nil, account.Controls{Remove: true, Reinvite: true}},
		{operator, second, nil, account.Controls{Roles: all, Remove: true, Reset: true, DropOperator: true}},
		{owner, operator, nil, account.Controls{Roles: high}},
		{second, owner, []account.Person{operator}, account.Controls{GrantOperator: true}},
		{second, operator, nil, account.Controls{}},
		{admin, member, []account.Person{operator}, account.Controls{Roles: low, Remove: true}},
		{admin, guest, []account.Person{operator}, account.Controls{}},
		{member, member, []account.Person{operator}, account.Controls{}},
	} {
		got := account.Allowed(c.by.Account, c.target, append(c.others, c.by, c.target))
		Equal(t, fmt.Sprint(c.by.ID, " on ", c.target.ID, " among ", len(c.others), " others"), fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", c.want))
	}
}
