package api_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func erase(c *Client, id string) Reply { return c.Post("/v1/trail/actions/"+id+"/erase", "") }

// bytesKept returns SQLite's file and log, or PostgreSQL's tables.
func bytesKept(w *World) string {
	if sqldb.IsPostgres(w.DB) {
		return w.Dump()
	}
	// The log comes first, since its pages move to the file.
	log, err := os.ReadFile(w.DB + "-wal")
	Must(w.T, err)
	file, err := os.ReadFile(w.DB)
	Must(w.T, err)
	return string(log) + string(file)
}

func TestErasureLeavesTheChainAndNoBytes(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "    floor: [money]\n", "    floor: [money]\n    lookup: {action: orders.get, with: {order_id: params.order_id}}\n"))
	agent := w.Owner.Delegate("trusted")
	for range 4 {
		w.Shop.Next("/orders/private-order", Respond(200, `{"customer":"private-record"}`))
	}
	w.Shop.Next("/refunds", Respond(200, `{"id":"private-result"}`))
	proposal := `{"action":"payments.refund","idempotency_key":"private-key","context":{"said":"private-context"},
		"parameters":{"order_id":"private-order","amount":5,"long":"` + strings.Repeat("private-long ", 2000) + `"}}`
	id := As[action.Status](agent.Post("/v1/actions", proposal)).TraceID
	erase(w.Owner, id).Want(409, "settled")
	w.Owner.Answer(id, "approve", `"note":"private-note"`).Want(200)
	agent.Await(id, action.Succeeded)
	agent.Propose("notes.create", note)
	head := savedHead(w.Owner)
	Contains(t, bytesKept(w), "private-key", "private-record", "private-result", "private-context", "private-note")

	erase(w.Owner.Invite("al@acme.example", "admin"), id).Want(403)
	erase(w.Owner, id).Want(204)
	Lacks(t, bytesKept(w), "private-")
	Contains(t, bytesKept(w), "called back")
	erase(w.Owner, id).Want(204)
	Equal(t, "story", w.Owner.Story(id), "verdict request.answered attempt outcome action.erased")
	Equal(t, "problems", exportAgainst(w, head).Problem+verification(w).Problem, "")
	Lacks(t, checkedReceipt(w, id), "payload_body")
	Equal(t, "the card", w.Owner.Card(id).Erased, true)
	agent.Get("/v1/actions/"+id).Want(200, "succeeded", "floor.money", "erased")
	agent.Post("/v1/actions", proposal).Want(410, "problem:erased")
	Equal(t, "refunds", len(w.Shop.Calls("/refunds")), 1)
	Lacks(t, bytesKept(w), "private-")
}

func TestTheFloorRemembersWhatWasErased(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", Respond(200, `{"id":"private-note"}`))
	rejected := agent.Propose("contracts.sign", `{"what":"private-deal"}`).TraceID
	w.Owner.Answer(rejected, "reject").Want(200)
	support := w.Owner.Delegate("support")
	for _, id := range []string{
		rejected, agent.Propose("notes.create", note).TraceID,
		w.Approved(agent, action.Succeeded, "messaging.send", mailTo("private-kim@customer.example")).TraceID,
		w.Approved(support, action.Succeeded, "payments.refund", refund).TraceID,
	} {
		erase(w.Owner, id).Want(204)
	}
	Lacks(t, bytesKept(w), "private-")
	Equal(t, "spend", spent(w, support), "$19.99")
	Equal(t, "a second message", agent.Propose("messaging.send", mailTo("private-kim@customer.example")).State, action.Succeeded)
	agent.Expect(action.Held, "floor.first_message", "messaging.send", mailTo("new@customer.example"))
	Equal(t, "its own record", agent.Propose("notes.delete", `{"id":"private-note"}`).State, action.Succeeded)
	Equal(t, "another's record", agent.Propose("notes.delete", `{"id":"other"}`).State, action.Held)
	Equal(t, "what was rejected", agent.Propose("contracts.sign", `{"what":"private-deal"}`).State, action.Denied)
}

func TestRetentionErasesOnlyWhatIsSettledAndOld(t *testing.T) {
	t.Parallel()
	w := Start(t, File+"\nretention: {payloads: 90d}\n")
	agent := w.Owner.Delegate("trusted")
	agent.Send("?wait=30s", "k", "notes.create", `{"text":"private-done"}`).Want(200, "succeeded")
	agent.Propose("no.such", `{"text":"private-denied"}`)
	w.Shop.Next("/notes", Respond(400, "no"))
	dead := agent.Propose("notes.create", `{"text":"kept-dead"}`).TraceID
	w.Clock.Advance(89 * day)
	agent.Propose("notes.create", `{"text":"kept-young"}`)
	w.Owner = w.SignIn(OwnerEmail, "acme")
	Lacks(t, w.Owner.Get("/v1/trail").Body, "action.erased")
	w.Clock.Advance(day + 1)
	Eventually(t, "the bytes go", func() bool { return !strings.Contains(bytesKept(w), "private-") })
	Contains(t, bytesKept(w), "kept-dead", "kept-young")
	agent.Send("", "k", "notes.create", `{"text":"private-done"}`).Want(410)
	w.Owner = w.SignIn(OwnerEmail, "acme")
	w.Owner.Get("/v1/trail?event=action.erased").Want(200, `"actor":"gateway"`)
	erase(w.Owner, dead).Want(409)
	w.Owner.Post("/v1/dead-letter/"+dead+"/dismiss", "").Want(200)
	Eventually(t, "the dismissed one goes", func() bool { return !strings.Contains(bytesKept(w), "kept-dead") })
}

// Deleting makes SQLite move other rows between pages, which can leave copies of them behind.
func TestErasureInAnyOrderLeavesNoCopy(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t)).Start(File)
	agent, random := w.Owner.Delegate("trusted"), rand.New(rand.NewPCG(1, 2))
	ids, mark := make([]string, 200), func(i int) string { return fmt.Sprintf("private-%03d", i) }
	for i := range ids {
		w.Shop.Next("/notes", Respond(200, `"`+strings.Repeat(mark(i), 1+random.IntN(40))+`"`))
		ids[i] = agent.Propose("notes.create", `{"text":"`+strings.Repeat(mark(i), 1+random.IntN(40))+`"}`).TraceID
	}
	for _, i := range random.Perm(len(ids)) {
		erase(w.Owner, ids[i]).Want(204)
		Lacks(t, bytesKept(w), mark(i))
	}
}

func TestALongReadDelaysPurgingButNoWrite(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t)).Start(File)
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("notes.create", `{"text":"private-text"}`).TraceID
	db, err := sql.Open("sqlite", w.DB)
	Must(t, err)
	defer func() { _ = db.Close() }()
	read, err := db.BeginTx(t.Context(), nil)
	Must(t, err)
	Must(t, read.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM trail`).Scan(new(int)))
	erase(w.Owner, id).Want(503, "it is erased")
	for range 20 {
		Equal(t, "meanwhile", agent.Propose("notes.create", note).State, action.Succeeded)
	}
	Must(t, read.Rollback())
	Eventually(t, "the bytes go", func() bool { return !strings.Contains(bytesKept(w), "private-") })
}
