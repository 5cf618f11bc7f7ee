package api_test

import (
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestBadInputGetsAClearRefusalAndNothingRuns(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	rows := len(All[trail.Row](w.Owner, "/v1/trail"))
	with := func(parameters string) string {
		return `{"action":"notes.create","idempotency_key":"k","parameters":` + parameters + `}`
	}
	nested := func(depth int) string { return `{"a":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}` }
	for _, c := range []struct {
		body   string
		status int
		cause  string
	}{
		{``, 400, "body"},
		{`{"action":`, 400, "not valid JSON"},
		{`[]`, 400, "JSON object"},
		{with(`{}`) + `{}`, 400, "not valid JSON"},
		{with(`{"a":1,"a":2}`), 400, "twice"},
		{with(`[]`), 400, "parameters"},
		{with(`{"a":"` + "\xff" + `"}`), 400, "UTF-8"},
		{with(`{"a":1e999999999}`), 400, "number"},
		{with(`{},"risk":"read"`), 400, "risk"},
		{with(`{},"Action":"x"`), 400, "Action"},
		{`{"action":"notes.create","parameters":{}}`, 400, "idempotency_key"},
		{`{"action":"a\u0000","parameters":{},"idempotency_key":"k"}`, 400, "control"},
		{with(nested(63)), 400, "64 levels"},
		{with(nested(400_000)), 400, "64 levels"},
		{with(`{"a":"` + strings.Repeat("x", 1<<20) + `"}`), 413, "1 MiB"},
	} {
		reply := agent.Post("/v1/actions", c.body).Want(c.status, c.cause)
		Equal(t, "media type", reply.Header.Get("Content-Type"), "application/problem+json")
	}
	agent.Post("/v1/actions?wait=61s", with(`{}`)).Want(400, "60s")
	agent.Get("/v1/actions/%00%ff").Want(404)
	agent.Get("/v1/actions").Want(405, "POST")
	agent.Get("/v1/nothing").Want(404, "openapi")
	w.Owner.Get("/v1/requests?cursor=x").Want(400, "cursor")
	w.Owner.Get("/v1/requests?limit=0").Want(400, "limit")
	w.Owner.Post("/v1/delegations", `{"agent":"trusted","title":"t","toggles":{"ask_ovr":"5"}}`).Want(400, "ask_ovr")
	w.Owner.Post("/v1/delegations", `{"agent":"trusted","title":"t","toggles":{"cap":"1,000"}}`).Want(400, "cap")
	w.Owner.Post("/v1/delegations", `{"agent":"trusted","agent":"buyer","title":"t"}`).Want(400, "duplicate")
	w.Owner.Post("/v1/delegations", `{"agent":"nobody","title":"t"}`).Want(400, "trusted")
	w.Owner.Post("/v1/delegations", `{"agent":"trusted","title":"a\u0000"}`).Want(400, "title")
	w.Owner.Post("/v1/delegations", nested(200_000)).Want(400)
	w.Owner.Apply(strings.Repeat("#", 8<<20+1)).Want(413, "8 MiB")
	Equal(t, "rows", len(All[trail.Row](w.Owner, "/v1/trail")), rows)
	Equal(t, "calls", len(w.Shop.Calls("/")), 0)

	// The limits themselves are allowed.
	agent.Post("/v1/actions", with(nested(62))).Want(200, "succeeded")
	agent.Post("/v1/actions", with(nested(62))+strings.Repeat(" ", 1<<20-len(with(nested(62))))).Want(200, `"replayed":true`)
}

func TestAnAgentsRateIsLimited(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "  trusted:\n", "  trusted:\n    rate: 1\n"))
	agent := w.Owner.NewAgent("trusted", "{}")
	for range 10 {
		agent.Propose("contracts.sign", `{}`)
	}
	Equal(t, "Retry-After", w.Owner.NewAgent("trusted", "{}").Send("", "k", "orders.get", order).Want(429).Header.Get("Retry-After"), "1")
	w.Owner.NewAgent("buyer", "{}").Propose("orders.get", order)
	w.Clock.Advance(time.Second)
	agent.Send("", "k", "orders.get", order).Want(200)
}

func TestAStoppedAgentCanStoreLittleAndWorksOnceItMay(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent, other := w.Owner.Delegate("trusted"), w.Owner.Delegate("buyer")
	agent.Send("", "earlier", "notes.create", `{}`).Want(200, "succeeded")
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	large, stored := `{"text":"`+strings.Repeat("x", 1_000_000)+`"}`, 0
	for stored < 40 && agent.Send("", "k", "notes.create", large).Status == 200 {
		stored++
	}
	Equal(t, "megabytes stored", stored, 34)
	refused := agent.Send("", "k", "notes.create", `{}`).Want(429, "denied proposals", "32 MiB", "kill_switch")
	Equal(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
	agent.Send("", "earlier", "notes.create", `{}`).Want(200, `"replayed":true`)
	other.Send("", "k", "notes.create", `{}`).Want(200, "denied")

	w.Clock.Advance(3 * time.Minute)
	agent.Send("", "k", "notes.create", large).Want(200, "denied")
	agent.Send("", "k", "notes.create", `{}`).Want(429)
	w.Owner.Do("DELETE", "/v1/campaigns/"+action.KillSwitch, "").Want(204)
	agent.Send("", "k", "notes.create", large).Want(200, "succeeded")
}
