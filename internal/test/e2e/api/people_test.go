package api_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
	"github.com/countersign-gate/countersign/internal/record/store"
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

func TestPasswordsAreHashedAtTheRecommendedStrength(t *testing.T) {
	t.Parallel()
	w := New(t)
	config := w.Config(File)
	config.PasswordKiB = 0
	w.Node = w.Run(config)
	w.SignIn(OwnerEmail, "acme")
	Contains(t, w.Dump(), "$argon2id$v=19$m=19456,t=2,p=1$")
}

func TestFailedSignInsAreSlowedAndSessionsEnd(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	for _, email := range []string{OwnerEmail, "nobody@acme.example"} {
		guess := fmt.Sprintf(`{"email":%q,"password":"a wrong guess"}`, email)
		for range 5 {
			w.Client("").Post("/v1/signin", guess).Want(401)
		}
		Equal(t, "Retry-After", w.Client("").Post("/v1/signin", guess).Want(429).Header.Get("Retry-After"), "1")
	}
	w.Clock.Advance(11 * time.Hour)
	second := w.SignIn(OwnerEmail, "")
	w.Clock.Advance(time.Hour)
	w.Owner.Get("/v1/requests").Want(401)
	second.Post("/v1/signout", "").Want(204)
	second.Get("/v1/requests").Want(401)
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

func TestPullingTheKillSwitchAgainNeverLiftsIt(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	member, agent := w.Owner.Invite("mo@acme.example", "member"), w.Owner.Delegate("trusted")
	member.Post("/v1/campaigns", `{"name":"kill_switch","agents":["trusted"]}`).Want(200)
	member.Post("/v1/campaigns", `{"name":"kill_switch","agents":["buyer"],"until":"2026-07-15T14:30:00Z"}`).Want(200, `["buyer","trusted"]`)
	member.Post("/v1/campaigns", `{"name":"freeze","then":"hold"}`).Want(403)
	w.Owner.Post("/v1/campaigns", `{"name":"freeze","then":"hold","until":"2026-07-15T14:30:00Z"}`).Want(200)
	w.Owner.Post("/v1/campaigns", `{"name":"loosen","then":"permit"}`).Want(400)
	w.Owner.Post("/v1/campaigns", `{"name":"typo","then":"deny","actions":["note.*"]}`).Want(400)
	w.Clock.Advance(time.Hour)
	Equal(t, "in force", len(All[store.Campaign](member, "/v1/campaigns")), 1)
	denied := agent.Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
	Equal(t, "active_campaigns", strings.Join(denied.ActiveCampaigns, " "), "kill_switch")
}

func TestApplying(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	changed := w.Fill(Edit(t, File, "cap: 500", "cap: 400"))
	w.Owner.Do("PUT", "/v1/workspace", changed).Want(428)
	w.Owner.Do("PUT", "/v1/workspace", changed, "If-Match", `"7"`).Want(412)
	w.Owner.Apply(Edit(t, changed, "cap: 400", "cpa: 400")).Want(400, "workspace:", "cap")
	w.Owner.Apply(Edit(t, changed, "env: SHOP_AUTHORIZATION", "env: UNSET")).Want(400, "UNSET")
	w.Owner.Apply(changed).Want(200, `"version":2`)
	w.Owner.Apply(changed).Want(200, `"version":2`, `"changed":false`)

	w.Restart(File)
	Equal(t, "after a restart with the same file", w.Owner.Get("/v1/workspace").Body, changed)
	w.Restart(Edit(t, File, "cap: 500", "cap: 300"), Edit(t, File, "id: acme", "id: second"))
	Equal(t, "after a restart with another cap", w.Owner.Get("/v1/workspace").Body, changed)
	Contains(t, w.Log.String(), "level=WARN", "have each changed agents.")
	w.SignIn(OwnerEmail, "second")

	w.Stop()
	delete(w.Env, "SHOP_AUTHORIZATION")
	_, err := server.Open(t.Context(), w.Config(File))
	Contains(t, fmt.Sprint(err), "SHOP_AUTHORIZATION")
}
