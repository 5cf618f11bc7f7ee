package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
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
