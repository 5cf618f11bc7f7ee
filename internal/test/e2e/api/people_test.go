package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/manage/account"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheFirstStartNeedsNothing(t *testing.T) {
	t.Parallel()
	w := New(t)
	config := w.Config()
	config.OwnerEmail, config.OwnerPassword = "", ""
	w.Node = w.Run(config)
	setUp := func(password string) Reply {
		return w.Client("").Post("/v1/invites/accept", fmt.Sprintf(`{"invite":%q,"email":"Olga@Acme.example","password":%q}`, w.SetupInvite, password))
	}
	Contains(t, w.Log.String(), "the starter workspace", "--apply PATH")
	setUp("short").Want(400, "at least 8")
	setUp(Password).Want(200, `"operator":true`)
	setUp(Password).Want(401)

	owner := w.SignIn(OwnerEmail, "")
	agent := owner.NewAgent("starter", "{}")
	owner.Post("/v1/agents/starter/end-first-run", "").Want(409, "not proposed anything")
	id := agent.Expect(action.Succeeded, "policy.write", "tasks.create", `{"title":"Call Ann","body":"About W1"}`).TraceID
	Equal(t, "to-do", All[inbox.Task](owner, "/v1/tasks")[0].Title, "Call Ann")
	owner.Post("/v1/tasks/"+id+"/done", "").Want(200)
	owner.Post("/v1/tasks/"+id+"/done", "").Want(409)
	Equal(t, "to-dos", len(All[inbox.Task](owner, "/v1/tasks")), 0)
}

func TestADemotionBindsARequestThatIsOnItsWay(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	adam := w.Owner.Invite("adam@acme.example", "admin")
	setRole := func(role string) {
		w.Owner.Do("PATCH", "/v1/people/adam@acme.example", `{"role":"`+role+`"}`).Want(200)
	}
	for route, body := range map[string]string{
		"POST /v1/delegations": `{"agent":"support","title":"t"}`,
		"PATCH /v1/delegations/" + w.Owner.NewAgent("support", "{}").Delegation: `{"title":"t"}`,
		"POST /v1/campaigns": `{"name":"audit","then":"hold"}`,
		"PUT /v1/workspace":  w.Fill(File) + "\n# changed\n",
	} {
		setRole("admin")
		conn, err := net.Dial("tcp", strings.TrimPrefix(w.URL, "http://"))
		Must(t, err)
		replies := bufio.NewReader(conn)
		status := func(send string) int {
			_, err := io.WriteString(conn, send)
			Must(t, err)
			reply, err := http.ReadResponse(replies, nil)
			Must(t, err)
			Must(t, reply.Body.Close())
			return reply.StatusCode
		}
		// The server asks for the body once it has identified the caller.
		asked := status(fmt.Sprintf("%s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nIf-Match: \"1\"\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n",
			route, adam.Token, len(body)))
		setRole("auditor")
		if got := status(body); asked != http.StatusContinue || got != http.StatusForbidden {
			t.Errorf("%s: got %d and then %d, want 100 and then 403", route, asked, got)
		}
		Must(t, conn.Close())
	}
}

func TestRolesAndTokens(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	admin := w.Owner.Invite("adam@acme.example", "admin")
	admin.Post("/v1/people", `{"email":"x@acme.example","role":"admin"}`).Want(403)
	admin.Do("DELETE", "/v1/people/"+OwnerEmail, "").Want(403)
	admin.Invite("mo@acme.example", "member").Post("/v1/tokens", `{"name":"t","permissions":["apply"]}`).Want(403)
	admin.Post("/v1/people", `{"email":"MO@acme.example","role":"member"}`).Want(409)
	w.Owner.Do("DELETE", "/v1/people/"+OwnerEmail, "").Want(409, "last owner")
	w.Owner.Do("PATCH", "/v1/people/"+OwnerEmail, `{"role":"admin"}`).Want(409, "last owner")

	token := admin.NewToken(`["read","apply"]`)
	policy := w.Fill(Edit(t, File, "cap: 500", "cap: 400"))
	token.Apply(policy).Want(200, `"version":2`)
	w.Owner.Do("PATCH", "/v1/people/adam@acme.example", `{"role":"auditor"}`).Want(200)
	token.Apply(policy).Want(403)
	w.Owner.Do("DELETE", "/v1/people/adam@acme.example", "").Want(204)
	token.Get("/v1/requests").Want(401)
	admin.Get("/v1/requests").Want(401)

	token = w.Owner.NewToken(`["read"]`)
	listed := All[account.Token](w.Owner, "/v1/tokens")
	Equal(t, "a listed token's secret", listed[0].Token, "")
	w.Owner.Do("DELETE", "/v1/tokens/"+listed[0].ID, "").Want(204)
	token.Get("/v1/requests").Want(401)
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
