package server_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/account"
	"github.com/countersign-gate/countersign/internal/action"
	. "github.com/countersign-gate/countersign/internal/testbed"
)

// access says who gets past each route's door. The callers are: - nobody, k an agent key, r d a tokens with only read,
// delegate or apply, and U M A O an auditor, a member, an admin and an owner.
var access = map[string]struct{ allowed, body string }{
	"POST /v1/actions":                     {"k", `{"action":"orders.get","parameters":{"order_id":"1"},"idempotency_key":"t"}`},
	"GET /v1/actions/{trace_id}":           {"k", ""},
	"POST /v1/actions/{trace_id}/withdraw": {"k", ""},
	"POST /v1/usage":                       {"k", `{"amount":"1","idempotency_key":"u"}`},

	"POST /v1/signin":         {"-krdaUMAO", `{"email":"x","password":""}`},
	"POST /v1/invites/accept": {"-krdaUMAO", `{}`},
	"GET /v1/people":          {"rUMAO", ""},
	"POST /v1/people":         {"AO", `{"email":"new@acme.example","role":"member"}`},
	"PATCH /v1/people/{id}":   {"AO", `{"role":"member"}`},
	"DELETE /v1/people/{id}":  {"AO", ""},
	"GET /v1/tokens":          {"rUMAO", ""},
	"POST /v1/tokens":         {"UMAO", `{"name":"t","permissions":["read"]}`},
	"DELETE /v1/tokens/{id}":  {"AO", ""},
	"POST /v1/signout":        {"UMAO", ""},

	"GET /v1/workspace":                    {"raUMAO", ""},
	"PUT /v1/workspace":                    {"aAO", "version: 1"},
	"GET /v1/workspace/versions":           {"rUMAO", ""},
	"GET /v1/workspace/versions/{version}": {"rUMAO", ""},
	"POST /v1/backtest":                    {"AO", "version: 1"},
	"GET /v1/shadow":                       {"rUMAO", ""},
	"GET /v1/explain/{trace_id}":           {"rUMAO", ""},
	"POST /v1/explain":                     {"rUMAO", `{"agent":"support","action":"notes.create","parameters":{}}`},
	"GET /v1/agents":                       {"rUMAO", ""},
	"POST /v1/agents/{name}/end-first-run": {"AO", ""},
	"GET /v1/campaigns":                    {"rUMAO", ""},
	"POST /v1/campaigns":                   {"MAO", `{"name":"kill_switch","agents":["buyer"]}`},
	"DELETE /v1/campaigns/{name}":          {"AO", ""},

	"POST /v1/delegations":             {"dMAO", `{"agent":"support","title":"t"}`},
	"GET /v1/delegations":              {"rUMAO", ""},
	"GET /v1/delegations/{id}":         {"rUMAO", ""},
	"PATCH /v1/delegations/{id}":       {"dAO", `{}`},
	"POST /v1/delegations/{id}/pause":  {"dAO", ""},
	"POST /v1/delegations/{id}/resume": {"dAO", ""},
	"POST /v1/delegations/{id}/done":   {"dAO", ""},
	"POST /v1/delegations/{id}/revoke": {"dAO", ""},
	"POST /v1/delegations/{id}/rotate": {"dAO", ""},

	"GET /v1/requests":                        {"rUMAO", ""},
	"GET /v1/requests/{trace_id}":             {"rUMAO", ""},
	"POST /v1/requests/{trace_id}/answer":     {"AO", `{"answer":"approve","digest":"x"}`},
	"POST /v1/requests/{trace_id}/reveal":     {"AO", ""},
	"GET /v1/trail/actions/{trace_id}":        {"rUMAO", ""},
	"GET /v1/insights":                        {"rUMAO", ""},
	"GET /v1/insights/{id}":                   {"rUMAO", ""},
	"POST /v1/insights/{id}/accept":           {"AO", ""},
	"DELETE /v1/insights/{id}":                {"AO", ""},
	"GET /v1/tasks":                           {"rUMAO", ""},
	"POST /v1/tasks/{trace_id}/done":          {"MAO", ""},
	"GET /v1/dead-letter":                     {"rUMAO", ""},
	"POST /v1/dead-letter/{trace_id}/retry":   {"AO", ""},
	"POST /v1/dead-letter/{trace_id}/done":    {"AO", ""},
	"POST /v1/dead-letter/{trace_id}/dismiss": {"AO", ""},

	"GET /v1/trail":                            {"rUMAO", ""},
	"GET /v1/trail/head":                       {"rUMAO", ""},
	"GET /v1/trail/key":                        {"rUMAO", ""},
	"GET /v1/trail/actions/{trace_id}/receipt": {"rUMAO", ""},
	"POST /v1/trail/actions/{trace_id}/erase":  {"O", ""},
	"GET /v1/trail/export":                     {"rUMAO", ""},
	"GET /v1/trail/verify":                     {"rUMAO", ""},
}

func TestEveryRouteAdmitsOnlyItsCallers(t *testing.T) {
	t.Parallel()
	w := Start(t, File, Edit(t, File, "id: acme", "id: rival"))
	type document struct {
		Paths map[string]map[string]struct{} `json:"paths"`
	}
	var routes []string
	for path, methods := range As[document](w.Client("").Get("/openapi.json").Want(200, `"openapi":"3.1`)).Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(routes)
	Equal(t, "routes", fmt.Sprint(routes), fmt.Sprint(slices.Sorted(maps.Keys(access))))
	routes = append(slices.DeleteFunc(routes, func(r string) bool { return r == "POST /v1/signout" }), "POST /v1/signout")

	agent := w.Owner.Delegate("support")
	callers := map[rune]*Client{
		'-': w.Client(""), 'k': agent.Client, 'O': w.Owner,
		'r': w.Owner.NewToken(`["read"]`), 'd': w.Owner.NewToken(`["delegate"]`), 'a': w.Owner.NewToken(`["apply"]`),
		'U': w.Owner.Invite("u@acme.example", "auditor"), 'M': w.Owner.Invite("m@acme.example", "member"), 'A': w.Owner.Invite("a@acme.example", "admin"),
	}
	rival := w.SignIn(OwnerEmail, "rival")
	rivalAgent := rival.Delegate("support")
	ids := map[string]string{
		"people":      As[account.Person](w.Owner.Post("/v1/people", `{"email":"x@acme.example","role":"member"}`)).ID,
		"tokens":      As[account.Token](w.Owner.Post("/v1/tokens", `{"name":"t","permissions":["read"]}`)).ID,
		"insights":    "none",
		"delegations": w.Owner.NewAgent("support", "{}").Delegation,
	}
	held := agent.Expect(action.Held, "floor.money", "payments.refund", refund).TraceID

	for _, route := range routes {
		method, pattern, _ := strings.Cut(route, " ")
		path := strings.NewReplacer("{id}", ids[strings.Split(pattern, "/")[2]], "{trace_id}", held, "{name}", "support", "{version}", "1").Replace(pattern)
		rule := access[route]
		if strings.Contains(pattern, "id}") {
			outsider := rival
			if rule.allowed == "k" {
				outsider = rivalAgent.Client
			}
			outsider.Do(method, path, rule.body).Want(404)
		}
		for _, kind := range "-krdaUMAO" {
			reply := callers[kind].Do(method, path, rule.body)
			switch {
			case strings.ContainsRune(rule.allowed, kind):
				if reply.Status == 401 || reply.Status == 403 || reply.Status >= 500 || reply.Status == 0 {
					t.Errorf("%s as %c: refused with %d: %s", route, kind, reply.Status, reply.Body)
				}
			case kind == '-' && reply.Status != 401, kind != '-' && reply.Status != 403:
				t.Errorf("%s as %c: got %d: %s", route, kind, reply.Status, reply.Body)
			}
		}
	}
}
