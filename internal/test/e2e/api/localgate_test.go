package api_test

import (
	"fmt"
	"testing"

	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func localGate(w *World, file string) server.Config {
	config := w.Config(file)
	config.Gate = store.LocalGate
	return config
}

func refusesToOpen(t *testing.T, config server.Config, says string) {
	t.Helper()
	_, err := server.Open(t.Context(), config)
	Contains(t, fmt.Sprint(err), says)
}

func TestTheLocalGateSaysUngovernedEverywhere(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Node = w.Run(localGate(w, withEngine(withLookups(t, File), "SHOP_URL/engine", "1s")))
	w.Owner = w.SignIn(OwnerEmail, "")
	agent := w.Owner.NewAgent("support", "{}")
	stock(w, `"total":5000`)
	for _, status := range []action.Status{
		agent.Expect(action.Succeeded, "gate.local", "payments.refund", refund),
		agent.Expect(action.Succeeded, "gate.local", "orders.cancel", order),
		agent.Expect(action.Succeeded, "gate.local", "contracts.sign", `{}`),
		agent.Expect(action.Succeeded, "gate.local", "scopes.request", `{"scope":"roles.grant","why":"to try it"}`),
		agent.Expect(action.Denied, "invalid.parameters", "payments.refund", `{}`),
		agent.Expect(action.Denied, "invalid.action", "no.such", `{}`),
	} {
		Equal(t, "governed", status.Governed || agent.Status(status.TraceID).Governed, false)
		Contains(t, status.Explanation, "ungoverned")
	}
	Equal(t, "questions to the engine", len(w.Shop.Calls("/engine")), 0)
	Equal(t, "the file, which no agent widens", w.Owner.Get("/v1/workspace/versions/2").Status, 404)
	for _, path := range []string{"/", "/healthz", "/v1/requests", "/v1/nothing"} {
		Equal(t, path, w.Client("").Get(path).Header.Get("Countersign-Governed"), "false")
	}
	for _, row := range All[trail.Row](w.Owner, "/v1/trail") {
		Equal(t, row.Event+" is ungoverned", row.Ungoverned, true)
	}
	Contains(t, w.Log.String(), "ungoverned")
	w.CheckTrail()
}

func TestTheLocalGateServesLoopbackAlone(t *testing.T) {
	t.Parallel()
	w := New(t)
	everywhere, proxied, unknown := localGate(w, File), localGate(w, File), localGate(w, File)
	everywhere.Listen, proxied.PublicURL, unknown.Gate = ":0", "https://gate.acme.example", "open"
	refusesToOpen(t, everywhere, "loopback alone")
	refusesToOpen(t, proxied, "loopback alone")
	refusesToOpen(t, unknown, `no gate "open"`)

	// A refusal leaves the database unclaimed.
	w.Start(File)
	Equal(t, "governed", w.Owner.NewAgent("support", "{}").Propose("orders.get", order).Governed, true)
	Lacks(t, w.Owner.Get("/v1/trail/export").Want(200).Body, "ungoverned")
}

func TestADatabaseRefusesTheOtherGate(t *testing.T) {
	t.Parallel()
	governed := Start(t, File)
	governed.Stop()
	refusesToOpen(t, localGate(governed, File), "made with --gate engine")

	local := New(t)
	local.Run(localGate(local, File)).Stop()
	refusesToOpen(t, local.Config(File), "made with --gate local")
	local.Run(localGate(local, File))
}
