package api_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// withPrivateShop has values that nothing recognises as credentials. Each holds "unlisted".
func withPrivateShop(t *testing.T) string {
	return Edit(t, File, `    url: "SHOP_URL"`, `    url: "SHOP_URL/unlisted-path?tenant=unlisted-query"`, "    headers:\n", "    headers:\n      X-Account: unlisted-header\n",
		"connectors:\n", "connectors:\n  child: {type: mcp, command: [sh, -c, 'echo \"cannot use $0 in $ZONE\" >&2', unlisted-argument], env: {ZONE: unlisted-zone}, backoff: 1ms}\n",
		"actions:\n  messaging", "actions:\n  orders.child: {connector: child, operation: get, risk: read}\n  messaging")
}

// allShownTo gathers what a caller can read of the workspace and of some actions, the first of which was held.
func allShownTo(c *Client, ids ...string) string {
	paths := []string{"/v1/workspace", "/v1/workspace/versions/1", "/v1/trail", "/v1/trail/export?payloads=true", "/v1/trail/export?payloads=true&format=csv",
		"/v1/insights", "/v1/dead-letter", "/v1/requests/" + ids[0]}
	for _, id := range ids {
		paths = append(paths, "/v1/trail/actions/"+id+"/receipt")
	}
	var all strings.Builder
	for _, path := range paths {
		all.WriteString(c.Get(path).Want(200).Body)
	}
	return all.String()
}

func TestPromise7OnlyAnOperatorReadsAConnectorsSettings(t *testing.T) {
	t.Parallel()
	Needs(t, "sh", "a POSIX shell")
	w := hooked(t).Start(withPrivateShop(t) + "\nwebhooks: [{url: 'SHOP_URL/hook/unlisted', secret: {env: HOOK_SECRET}, events: [action.finished]}]\n")
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/hook/unlisted", Respond(http.StatusGone, ""))
	w.Shop.Next("/unlisted-path/refunds", Respond(404, "Cannot POST /unlisted-path/refunds?tenant=unlisted-query for unlisted-header"))
	refused := w.Approved(agent, action.Failed, "payments.refund", refund)
	broken := agent.Await(agent.Propose("orders.child", `{}`).TraceID, action.Failed)
	Contains(t, refused.Error.Message+broken.Error.Message, "Cannot POST [redacted]/refunds", "cannot use [redacted] in [redacted]")
	Eventually(t, "the webhook's insight", func() bool { return strings.Contains(w.Owner.Get("/v1/insights").Body, "410 Gone") })
	Equal(t, "the target", w.Owner.Card(refused.TraceID).Target, "POST /refunds at "+w.Shop.URL+"/…")

	for _, reader := range []*Client{w.Owner.Invite("au@acme.example", "auditor"), w.Owner.Invite("ow@acme.example", "owner"), w.Owner.NewToken(`["read"]`)} {
		shown := allShownTo(reader, refused.TraceID, broken.TraceID)
		Lacks(t, shown, "unlisted")
		Contains(t, shown, "(hidden:connectors.child.command.4)", "payload_body")
	}
	Lacks(t, w.Log.String()+strings.Join(w.Values(`SELECT body FROM payloads`), ""), "unlisted")
	Contains(t, w.Owner.Get("/v1/workspace").Body+w.Owner.Get("/v1/workspace/versions/1").Body, "unlisted-argument")
}

func TestASaveResolvesPlaceholders(t *testing.T) {
	t.Parallel()
	w := Start(t, withPrivateShop(t))
	const rule = "rules:\n  - {name: no_notes, actions: [notes.create], then: deny}\n"
	original := w.Owner.Get("/v1/workspace").Body
	for _, c := range []*Client{w.Owner.Invite("al@acme.example", "admin"), w.Owner.NewToken(`["read","apply"]`)} {
		shown := c.Get("/v1/workspace").Body
		c.Apply(shown).Want(200, `"changed":false`)
		c.Post("/v1/backtest", shown).Want(200, `"summary"`)
		c.Apply(Edit(t, shown, "rules:\n", rule)).Want(200, `"changed":true`)
		Equal(t, "the stored text", w.Owner.Get("/v1/workspace").Body, Edit(t, original, "rules:\n", rule))

		c.Apply(Edit(t, shown, "X-Account: ", "X-Other: ")).Want(400, "no such hidden value")
		c.Apply(Edit(t, shown, w.Shop.URL+"/(hidden", "https://other.invalid/(hidden")).Want(400, "no such hidden value")
		c.Apply(Edit(t, shown, "[sh,", "[bash,")).Want(403)
		c.Apply(Edit(t, shown, "(hidden:connectors.child.env.ZONE)", "guess")).Want(403)

		c.Apply(c.Get("/v1/workspace/versions/1").Body).Want(200)
		Equal(t, "after a roll-back", w.Owner.Get("/v1/workspace").Body, original)
	}

	shown := w.Owner.NewToken(`["read"]`).Get("/v1/workspace").Body
	w.Stop()
	_, err := server.Open(t.Context(), w.Config(shown))
	Contains(t, fmt.Sprint(err), "the file has placeholders")
}

func TestAnyURLCanBeASecret(t *testing.T) {
	t.Parallel()
	w := hooked(t)
	at := func(password, path string) string {
		return strings.Replace(w.Shop.URL, "//", "//app:"+password+"@", 1) + path
	}
	w.Env["BANK"], w.Env["HOOK"], w.Env["OPA"], w.Env["MAIL"] = at("first-password", "/t0ken-in-path"), w.Shop.URL+"/hook/h00k-t0ken", at("opa-password", "/opa"), w.Mail.URL
	for range 20 {
		w.Shop.Next("/opa", Respond(200, `{"result":{"decision":"permit"}}`))
	}
	file := Edit(t, File, `"SHOP_URL/bank"`, "{env: BANK}", `"MAIL_URL"`, "{env: MAIL}",
		"actions:\n  messaging", "actions:\n  orders.wire: {connector: bank, operation: POST /wires, risk: write, floor: [money]}\n  messaging") +
		"\nengine: {type: opa, url: {env: OPA}, timeout: 20s}\nwebhooks: [{url: {env: HOOK}, secret: {env: HOOK_SECRET}, events: [action.finished]}]\n"
	w.Start(file)
	agent := w.Owner.Delegate("trusted")
	wire, other := agent.Propose("orders.wire", `{"n":1}`).TraceID, agent.Propose("orders.wire", `{"n":2}`).TraceID
	restartWith := func(bank string) {
		w.Stop()
		w.Env["BANK"] = bank
		w.Restart()
	}

	restartWith(at("second-password", "/t0ken-in-path"))
	w.Shop.Next("/t0ken-in-path/wires", Respond(200, `{"self":"/t0ken-in-path/wires","with":"second-password"}`))
	w.Owner.Approve(wire)
	Equal(t, "the result", string(agent.Await(wire, action.Succeeded).Result), `{"self":"/[redacted]/wires","with":"[redacted]"}`)
	for path, want := range map[string]string{"/t0ken-in-path": "second-password", "/opa": "opa-password"} {
		_, password, _ := (&http.Request{Header: w.Shop.Calls(path)[0].Header}).BasicAuth()
		Equal(t, "the password sent", password, want)
	}
	Equal(t, "the webhook's path", awaitHooks(w, 1)[0].Path, "/hook/h00k-t0ken")
	w.Approved(agent, action.Succeeded, "messaging.send", `{"to":"ann@example.com","subject":"Hi","body":"Hi"}`)

	restartWith(at("second-password", "/another-account"))
	w.Owner.Answer(other, "approve").Want(409, "the address in a secret")
	Lacks(t, w.Dump()+w.Log.String(), "-password", "t0ken")
}

// Nothing is proposed here, so nothing is sent.
func TestASecretURLIsNotUsedOverPlainHTTP(t *testing.T) {
	t.Parallel()
	w := hooked(t)
	w.Env["PLAIN"] = "http://service.invalid/unlisted"
	w.Start(File)
	for _, more := range []string{
		"connectors: {c: {type: http, url: {env: PLAIN}%s}}", "connectors: {c: {type: mcp, url: {env: PLAIN}%s}}", "engine: {type: opa, url: {env: PLAIN}%s}",
		"webhooks: [{url: {env: PLAIN}, secret: {env: HOOK_SECRET}, events: [request.escalated]%s}]",
	} {
		file := w.Fill(File) + "\n---\n" + more
		Lacks(t, w.Owner.Apply(strings.Replace(file, "%s", "", 1)).Want(400, "variable PLAIN", "insecure: true").Body, "unlisted")
		w.Owner.Apply(strings.Replace(file, "%s", ", insecure: true", 1)).Want(200)
	}
}

func TestOurOwnCredentialsAreScrubbedAndDataIsNot(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w, own := NewOn(t, db), []string{}
		w.Env["DEBUG"] = "1"
		if sqldb.IsPostgres(db) && sqldb.PostgresPassword(db) == "" {
			w.DB += "&password=the-database-password"
			own = append(own, "the-database-password")
		}
		w.Start(Edit(t, File, "connectors:\n", "connectors:\n  child: {type: mcp, command: [server], env: {DEBUG: {env: DEBUG}}}\n"))
		agent := w.Owner.Delegate("trusted")
		key, err := os.ReadFile(w.TrailKey)
		Must(t, err)
		own = append(own, agent.Token, w.Owner.Token, w.Owner.NewToken(`["read"]`).Token, strings.Split(string(key), "\n")[1])
		w.Shop.Next("/orders/7", Respond(200, `{"total":1999,"count":1,"text":"`+strings.Join(own, " ")+`"}`))
		want := `{"total":1999,"count":1,"text":"` + strings.TrimSpace(strings.Repeat("[redacted] ", len(own))) + `"}`
		Equal(t, "the result", string(agent.Propose("orders.get", `{"order_id":"7"}`).Result), want)
	})
}

func TestAnOperatorErasesAnOldVersion(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		numbered := func(n int) string {
			return File + "\n" + strings.Repeat(fmt.Sprintf("# text-of-%d.\n", n), n*n*n*3)
		}
		w := NewOn(t, db).Start(numbered(1))
		agent := w.Owner.Delegate("trusted")
		id := agent.Propose("notes.create", note).TraceID
		for n := 2; n <= 8; n++ {
			w.Owner.Apply(w.Fill(numbered(n))).Want(200)
		}
		eraseVersion := func(c *Client, n int) Reply { return c.Post(fmt.Sprintf("/v1/workspace/versions/%d/erase", n), "") }
		eraseVersion(w.Owner.Invite("ow@acme.example", "owner"), 1).Want(403, "operator")
		eraseVersion(w.Owner.NewToken(`["read","apply"]`), 1).Want(403)
		eraseVersion(w.Owner, 8).Want(409, "in force")
		eraseVersion(w.Owner, 9).Want(404)
		for _, n := range []int{3, 1, 1, 7, 2, 5, 4} {
			eraseVersion(w.Owner, n).Want(204)
			w.Owner.Get(fmt.Sprint("/v1/workspace/versions/", n)).Want(404, "erased")
			if !sqldb.IsPostgres(db) {
				Lacks(t, bytesKept(w), fmt.Sprintf("text-of-%d.", n))
			}
		}
		if sqldb.IsPostgres(db) {
			Contains(t, eraseVersion(w.Owner, 1).Header.Get("Countersign-Remains"), "still in the files", "versions erase 1 --yes --vacuum")
		}
		Equal(t, "versions with text", strings.Join(w.Values(`SELECT version FROM versions WHERE length(source) > 0 ORDER BY version`), " "), "6 8")
		Equal(t, "erased in the list", strings.Count(w.Owner.Get("/v1/workspace/versions").Body, `"erased":true`), 6)
		Equal(t, "rows", strings.Count(w.Owner.Get("/v1/trail?event=workspace.version_erased").Body, `"version":`), 6)
		w.Restart()
		w.CheckTrail()
		Equal(t, "the backtest", backtestOf(w, Edit(t, File, "rules:\n", "rules:\n  - {name: no, actions: [notes.create], then: deny}\n")).of(id), "rule.no")
	})
}

func TestAToolsErrorLosesTheConnectorsSettings(t *testing.T) {
	t.Parallel()
	w := New(t)
	service := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var call struct {
			ID jsontext.Value `json:"id"`
		}
		_ = json.UnmarshalRead(r.Body, &call)
		rw.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(rw, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2025-11-25","tools":[],"isError":true,
			"content":[{"type":"text","text":"no access for %s in %s"}]}}`, cmp.Or(string(call.ID), "0"), r.Header.Get("X-Tenant"), r.Header.Get("X-Folder"))
	}))
	t.Cleanup(service.Close)
	w.Start(Edit(t, File, "connectors:\n", "connectors:\n  tools: {type: mcp, url: '"+service.URL+"', headers: {X-Tenant: private-tenant, X-Folder: /srv/project}}\n",
		"\nactions:\n", "\nactions:\n  tools.read: {connector: tools, operation: read, risk: read}\n"))
	id := w.Owner.Delegate("trusted").Expect(action.Failed, "policy.read", "tools.read", `{"path":"/srv/project/a"}`).TraceID
	for _, path := range []string{"/v1/trail/actions/" + id, "/v1/trail/export?payloads=true"} {
		Lacks(t, w.Owner.Get(path).Want(200, "no access for [redacted] in /srv/project").Body, "private-tenant")
	}
}
