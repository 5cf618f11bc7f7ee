package api_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const secretReads = `  vault.read: {connector: shop, operation: POST /vault, risk: read, sensitive: [pin]}
  vault.sign: {connector: shop, operation: POST /signed, risk: write, floor: [commitment], sensitive: [pin]}
  ledger.post:`

func TestLargeSensitiveResultsAtOnceAreAllRecorded(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(Edit(t, File, "  ledger.post:", secretReads))
		agent := w.Owner.Delegate("trusted")
		var all sync.WaitGroup
		for range 8 {
			w.Shop.Next("/vault", Respond(200, `{"text":"`+strings.Repeat("word ", 200_000)+`","pin":"4711-0815"}`))
			all.Go(func() {
				result := agent.Propose("vault.read", `{"pin":"4711-0815"}`).Result
				Equal(t, "its end", len(result) > 1e6 && strings.HasSuffix(string(result), `"pin":"`+action.Masked+`"}`), true)
			})
		}
		all.Wait()
	})
}

func TestChangingALargeActionsStateReadsLittleUnderTheLock(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(Edit(t, File, "  ledger.post:", secretReads))
		agent := w.Owner.Delegate("trusted")
		var ids [4]string
		for i := range ids {
			ids[i] = agent.Propose("vault.sign", fmt.Sprintf(`{"n":%d,"pin":"4711-0815","text":%q}`, i, strings.Repeat("x", 200<<10))).TraceID
		}
		w.MostWork()
		w.Owner.Answer(ids[0], "approve", `"note":"4711-0815 is right"`).Want(200, action.Masked+" is right")
		agent.Await(ids[0], action.Succeeded)
		w.Owner.Answer(ids[1], "reject").Want(200)
		agent.Post("/v1/actions/"+ids[2]+"/withdraw", "").Want(200, "withdrawn")
		w.Clock.Advance(8 * 24 * time.Hour)
		Eventually(t, "the last expires", func() bool { return len(w.Values(`SELECT id FROM actions WHERE state = 'expired'`)) == 1 })
		work := w.MostWork()
		Equal(t, fmt.Sprintf("%+v is under 32 KiB", work), work.Bytes < 32<<10, true)
	})
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestAResultThatCannotBeKeptIsLeftOutWithTheReason(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(Edit(t, File, "  ledger.post:", secretReads))
		agent := w.Owner.Delegate("trusted")
		var keys strings.Builder
		for i := range 100_001 {
			fmt.Fprintf(&keys, `"%d":0,`, i)
		}
		var zipped bytes.Buffer
		zip, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
		_, _ = zip.Write(make([]byte, 9<<20))
		Must(t, zip.Close())
		for why, reply := range map[string]http.HandlerFunc{
			"deeper than 128":   Respond(200, nested(9999)),
			"over 400 char":     Respond(200, `[`+strings.Repeat("9", 5000)+`]`),
			"over 3 digits":     Respond(200, `{"n":1e999999999}`),
			"over 100000 keys":  Respond(200, `{`+keys.String()+`"z":0}`),
			"over 8 MiB":        Respond(200, zipped.String(), "Content-Encoding", "gzip"),
			"ask for less at a": Respond(200, strings.Repeat("\x00", 2<<20), "Content-Type", "text/plain"),
		} {
			w.Shop.Next("/notes", reply)
			status := agent.Propose("notes.create", `{}`)
			Equal(t, why, fmt.Sprint(status.State, " ", status.Result), "succeeded null")
			Contains(t, status.Explanation, "its result was not kept", why)
		}
		for reply, want := range map[string]string{nested(128): nested(128), `"a\u0000b"`: `"a\u0000b"`, "a\x00b": `"a\u0000b"`, "1e99999abc": `"1e99999abc"`} {
			w.Shop.Next("/vault", Respond(200, reply))
			Equal(t, "kept", string(agent.Propose("vault.read", `{"pin":"4711"}`).Result), want)
		}
		w.Shop.Next("/vault", Respond(200, `[`+strings.Repeat("471,", 150_000)+`0]`))
		Contains(t, agent.Propose("vault.read", `{"pin":"471"}`).Explanation, "Its result is hidden")
		w.Owner.Get("/v1/trail/export?payloads=true").Want(200)
	})
}

func TestAnOutcomeThatTheDatabaseRefusesIsRecordedWithLess(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t)).Start(File)
	agent := w.Owner.Delegate("trusted")
	w.SQL(`CREATE TRIGGER picky BEFORE INSERT ON payloads WHEN NEW.body LIKE '%poison%' BEGIN SELECT RAISE(ABORT, 'refused'); END`)
	w.Shop.Next("/notes", Respond(200, `{"id":"poison"}`))
	w.Shop.Next("/bank/entries", Respond(400, `poison`))
	failed := As[action.Status](agent.Send("?wait=0s", "k", "ledger.post", `{}`)).TraceID
	done := agent.Propose("notes.create", `{}`)
	Equal(t, "state", done.State, action.Succeeded)
	Contains(t, done.Explanation, "its result was not kept: it could not be stored")
	Contains(t, agent.Await(failed, action.Failed).Error.Message, "could not be stored")
	Equal(t, "calls", len(w.Shop.Calls("/")), 2)
}

func TestAQueuedActionThatCannotBeClaimedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t)).Start(Edit(t, File, "    backoff: 1ms\n", "    backoff: 1ms\n    concurrency: 1\n"))
	agent := w.Owner.Delegate("trusted")
	stall, release := Stall(t)
	w.Shop.Next("/notes", stall)
	var ids [4]string
	for i := range ids {
		ids[i] = As[action.Status](agent.Send("?wait=0s", fmt.Sprint(i), "notes.create", fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 9<<10)))).TraceID
	}
	w.SQL(`UPDATE payloads SET body = '{"data":' WHERE seq = (SELECT content_seq FROM actions WHERE id = '` + ids[1] + `');
		CREATE TRIGGER picky BEFORE INSERT ON trail WHEN NEW.event = 'attempt' AND NEW.trace_id = '` + ids[2] + `' BEGIN SELECT RAISE(ABORT, 'refused'); END`)
	release()
	agent.Await(ids[3], action.Succeeded)
	for _, id := range ids[1:3] {
		Contains(t, agent.Await(id, action.Denied).Explanation, "action.unreadable", "nothing was done")
	}
	Equal(t, "calls", len(w.Shop.Calls("/")), 2)
}

func TestANoticeThatCannotBeMadeIsGivenUp(t *testing.T) {
	t.Parallel()
	w := hooked(t).Start(File + hookFor("action.finished"))
	w.SQL(`INSERT INTO notices (workspace, id, seq, channel, attempts, due_at, body) VALUES
		('acme', 'damaged', 1, 'email', 0, 0, '{'), ('acme', 'orphan', 2, 'email', 9, 0, '{"news":{"trace_id":"gone"}}')`)
	awaitEmptyOutbox(w)
	w.Owner.Get("/v1/insights").Want(200, "was given up")
}

func TestLargeActionsAreClaimedWithinABoundOfBytes(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	stall, release := Stall(t)
	large := fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 1_000_000))
	var last string
	for i := range 10 {
		w.Shop.Next("/notes", stall)
		last = As[action.Status](agent.Send("?wait=0s", fmt.Sprint(i), "notes.create", large)).TraceID
	}
	Eventually(t, "eight are sent", func() bool { return len(w.Shop.Calls("/notes")) >= 8 })
	Equal(t, "another connector", agent.Propose("ledger.post", large).State, action.Succeeded)
	Equal(t, "still queued", len(w.Values(`SELECT id FROM actions WHERE state = 'queued'`)), 2)
	release()
	agent.Await(last, action.Succeeded)
}

func TestRepliesThatNeverEndHoldUpNoOther(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	stall, release := Stall(t)
	var sent sync.WaitGroup
	var last string
	for i := range 3 {
		sent.Add(1)
		w.Shop.Next("/notes", func(out http.ResponseWriter, r *http.Request) {
			_, _ = out.Write(make([]byte, 7<<20))
			sent.Done()
			stall(httptest.NewRecorder(), r)
		})
		last = As[action.Status](agent.Send("?wait=0s", fmt.Sprint(i), "notes.create", `{}`)).TraceID
	}
	sent.Wait()
	w.Shop.Next("/bank/entries", Respond(200, `"`+strings.Repeat("x", 3<<20)+`"`))
	Equal(t, "another's result", len(agent.Propose("ledger.post", `{}`).Result), 3<<20+2)
	Equal(t, "the slow one", agent.Status(last).State, action.Executing)
	release()
	agent.Await(last, action.Succeeded)
}

func TestALookupThatIsTooLargeToEvaluateIsADeny(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "actions:\n", lookingUp))
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/orders/1", Respond(200, `{"total":5,"lines":[`+strings.Repeat("{},", 50_000)+`{}]}`))
	denied := agent.Expect(action.Denied, "invalid.lookup", "orders.reship", `{"order_id":"1"}`)
	Contains(t, denied.Explanation, "A lookup's answer may have 1 MiB and 50000 values")
	Contains(t, w.Dump(), "a lookup's may have 1 MiB and 50000 values")
}
