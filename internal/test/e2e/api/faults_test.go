package api_test

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func startBehindLink(t *testing.T) (*World, *Link) {
	t.Parallel()
	link := NewLink(t, Postgres(t))
	return NewOn(t, link.Location).Start(Edit(t, File, "    backoff: 1ms\n", "    backoff: 1ms\n    timeout: 20s\n")), link
}

func awaitReady(w *World) {
	Eventually(w.T, "the node is ready", func() bool { return w.Client("").Get("/readyz").Status == 200 })
}

func TestTheDatabaseGoesAwayAndComesBack(t *testing.T) {
	w, link := startBehindLink(t)
	agent := w.Owner.Delegate("trusted")
	stall, release := Stall(t)
	w.Shop.Next("/notes", stall)
	inFlight := As[action.Status](agent.Send("?wait=0s", "before", "notes.create", note)).TraceID
	Eventually(t, "the call arrives", func() bool { return len(w.Shop.Calls("/")) == 1 })

	link.Cut()
	release()
	Equal(t, "Retry-After", agent.Send("", "during", "notes.create", note).Want(503).Header.Get("Retry-After"), "1")
	w.Owner.Get("/v1/requests").Want(503)
	w.Client("").Get("/readyz").Want(503, "database")
	w.Client("").Get("/healthz").Want(200)
	w.Client("").Get("/metrics").Want(200, "countersign_database_up 0")
	Eventually(t, "the outcome is kept for later", func() bool { return strings.Contains(w.Log.String(), "cannot record an outcome") })
	Equal(t, "calls while it was away", len(w.Shop.Calls("/")), 1)

	link.Mend()
	awaitReady(w)
	agent.Await(inFlight, action.Succeeded)
	agent.Send("", "during", "notes.create", note).Want(200, "succeeded", `"replayed":false`)
	Equal(t, "calls", len(w.Shop.Calls("/")), 2)
	w.CheckTrail()
}

func TestACommitThatSucceedsButReportsFailure(t *testing.T) {
	w, link := startBehindLink(t)
	agent := w.Owner.Delegate("trusted")

	link.LoseCommitOf(`"event":"verdict"`)
	agent.Send("", "verdict", "notes.create", note).Want(503)
	agent.Send("", "verdict", "notes.create", note).Want(200, "succeeded", `"replayed":true`)

	link.LoseCommitOf(`"event":"outcome"`)
	status := As[action.Status](agent.Send("", "outcome", "notes.create", note))
	Equal(t, "story", w.Owner.Story(status.TraceID), "verdict attempt outcome")

	id := agent.Propose("payments.refund", refund).TraceID
	link.LoseCommitOf(`"event":"request.answered"`)
	w.Owner.Answer(id, "approve").Want(503)
	w.Owner.Answer(id, "approve").Want(409, "approved it")
	agent.Await(id, action.Succeeded)

	// The node cannot know that it holds this claim, so it must not call.
	link.LoseCommitOf(`"event":"attempt"`)
	id = As[action.Status](agent.Send("?wait=0s", "claim", "notes.create", note)).TraceID
	Eventually(t, "the claim", func() bool { return agent.Status(id).State == action.Executing })
	w.Clock.Advance(23 * time.Second)
	agent.Await(id, action.Unknown)
	Equal(t, "calls", len(w.Shop.Calls("/")), 3)
	w.CheckTrail()
}

func TestPostgresWithAFullDisk(t *testing.T) {
	t.Parallel()
	w := NewOn(t, Postgres(t)).Start(File)
	agent := w.Owner.Delegate("trusted")
	w.SQL(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER no_room BEFORE INSERT ON actions EXECUTE FUNCTION no_room();
		CREATE TRIGGER no_room BEFORE INSERT ON settings EXECUTE FUNCTION no_room()`)
	agent.Send("", "k", "notes.create", note).Want(503)
	w.Client("").Get("/readyz").Want(503)
	Equal(t, "calls", len(w.Shop.Calls("/")), 0)
	w.SQL(`DROP FUNCTION no_room CASCADE`)
	w.Client("").Get("/readyz").Want(200)
	agent.Send("", "k", "notes.create", note).Want(200, "succeeded")
	w.CheckTrail()
}

func TestAClockThatStepsBack(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "expire_after: 7d", "expire_after: 1h"))
	agent := w.Owner.Delegate("trusted")
	expired := agent.Propose("payments.refund", refund).TraceID
	w.Clock.Advance(time.Hour)
	Eventually(t, "the expiry", func() bool { return strings.Contains(w.Owner.Story(expired), "request.expired") })
	agent = w.Owner.Delegate("trusted")
	w.Shop.Next("/bank/entries", func(http.ResponseWriter, *http.Request) {
		w.Clock.Advance(-48 * time.Hour)
		panic(http.ErrAbortHandler)
	})
	// Nobody can say any more how old the service's key is.
	Equal(t, "attempts", agent.Expect(action.Unknown, "policy.write", "ledger.post", `{}`).Attempts, 1)
	w.Owner.Answer(expired, "approve").Want(409, "expired")
	agent.Expect(action.Succeeded, "policy.write", "notes.create", note)
	w.Approved(agent, action.Succeeded, "payments.refund", refund)
	w.CheckTrail()
}

func TestADeadConnectorStarvesNobodyAndItsQueueIsBounded(t *testing.T) {
	t.Parallel()
	w := New(t)
	config := w.Config(File, Edit(t, File, "id: acme", "id: rival"))
	config.MaxQueued = 10
	w.Node = w.Run(config)
	agent, rival := w.SignIn(OwnerEmail, "acme").Delegate("trusted"), w.SignIn(OwnerEmail, "rival").Delegate("trusted")
	stall, release := Stall(t)
	var taken []string
	Eventually(t, "the queue is full", func() bool {
		w.Shop.Next("/notes", stall)
		reply := agent.Send("?wait=0s", fmt.Sprint(len(taken)), "notes.create", note)
		if reply.Status == 200 {
			taken = append(taken, As[action.Status](reply).TraceID)
		}
		return reply.Status == 503 && len(w.Shop.Calls("/notes")) == 64
	})
	agent.Expect(action.Succeeded, "policy.write", "ledger.post", `{}`)
	rival.Expect(action.Succeeded, "policy.read", "orders.get", order)
	release()
	for _, id := range taken {
		agent.Await(id, action.Succeeded)
	}
	Equal(t, "calls", len(w.Shop.Calls("/notes")), len(taken))
}

func TestARestoreDoubtsAllThatWasUnfinished(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(File)
		agent := w.Owner.Delegate("trusted")
		w.Shop.Next("/notes", Respond(200, `{}`), Respond(400, "no"), Respond(503, "", "Retry-After", "600"))
		done, failed := agent.Propose("notes.create", note).TraceID, agent.Propose("notes.create", note).TraceID
		queued := As[action.Status](agent.Send("?wait=0s", "queued", "notes.create", note)).TraceID
		Eventually(t, "the first try", func() bool { return strings.HasSuffix(w.Owner.Story(queued), "attempt.failed") })
		held := As[action.Status](agent.Send("", "held", "payments.refund", refund)).TraceID
		heldAndRun := agent.Propose("payments.refund", `{"order_id":"W2","amount":500}`).TraceID

		backup, options := "", store.Options{Now: w.Clock.Now}
		if !store.IsPostgres(location) {
			backup, w.DB = SQLite(t), SQLite(t)
			Must(t, store.Backup(t.Context(), location, backup))
			Contains(t, fmt.Sprint(store.Backup(t.Context(), location, backup)), "exists")
			_, err := store.Open(t.Context(), backup, options)
			Contains(t, fmt.Sprint(err), "countersign restore")
		}
		w.Stop()
		Equal(t, "restored", fmt.Sprint(w.Restore(backup)), "[{acme 4 0}]")
		w.Restart()
		w.Owner.Get("/v1/requests").Want(401)
		w.ConfirmOwner()
		agent = newKey(w, agent)

		agent.Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
		agent.Await(done, action.Succeeded)
		for _, id := range []string{failed, queued, held} {
			agent.Await(id, action.Unknown)
			w.Owner.Post("/v1/dead-letter/"+id+"/retry", "").Want(409, "accept_duplicate")
		}
		w.Owner.Post("/v1/dead-letter/"+heldAndRun+"/done", "").Want(200)
		Equal(t, "spend", spent(w, agent), "$5.00")
		w.Owner.Do("DELETE", "/v1/campaigns/kill_switch", "").Want(204)
		w.Owner.Post("/v1/dead-letter/"+held+"/retry", `{"accept_duplicate":true}`).Want(200, `"state":"held"`)
		Equal(t, "refunds before anyone approves", len(w.Shop.Calls("/refunds")), 0)
		w.Owner.Approve(held)
		agent.Await(held, action.Succeeded)
		w.Owner.Post("/v1/dead-letter/"+queued+"/retry", `{"accept_duplicate":true}`).Want(200)
		agent.Await(queued, action.Succeeded)
		w.CheckTrail()
	})
}

func TestTelemetryNamesTheActionAndNoPayload(t *testing.T) {
	t.Parallel()
	w, collector := New(t), NewShop(t)
	w.Env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.URL
	w.Start(File)
	agent := w.Owner.Delegate("support")
	w.Shop.Next("/notes", Respond(400, "private"))
	id := agent.Propose("notes.create", `{"text":"private"}`).TraceID
	agent.Propose("payments.refund", `{"order_id":"private","amount":1}`)
	w.Clock.Advance(time.Hour)
	metrics := w.Client("").Get("/metrics").Want(200,
		`countersign_verdicts_total{decision="hold",enforced="hold",layer="floor"} 1`,
		`countersign_verdicts_total{decision="permit",enforced="permit",layer="policy"} 1`,
		`countersign_verdict_seconds_count 3`, `countersign_connector_seconds_count{answer="refused",type="http"} 1`,
		"countersign_open_requests 1", "countersign_oldest_request_seconds 360", "countersign_queued_actions 0", "countersign_dead_letter_actions 1").Body
	w.Stop()

	var spans string
	for _, call := range collector.Calls("/v1/traces") {
		spans += call.Body
	}
	rawID, err := hex.DecodeString(id)
	Must(t, err)
	Equal(t, "spans in the action's trace", strings.Count(spans, string(rawID)), 3)
	Contains(t, spans, "propose", "execute", "outcome")
	Contains(t, w.Log.String(), "msg=verdict trace_id="+id, "trace_id="+id+" state=failed")
	Lacks(t, spans+metrics+w.Log.String(), "private")
	Lacks(t, metrics, "acme")
}
