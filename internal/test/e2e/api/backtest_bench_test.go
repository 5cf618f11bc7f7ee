//go:build unix

package api_test

import (
	"bufio"
	"fmt"
	"net/http"
	"runtime"
	"runtime/metrics"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/evaluate/backtest"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// workShift lives one delegation's hundred actions: 50 reads, 15 records made and 5 deleted, 10 spends of which one
// fails, 10 messages to five people, 5 refunds and 5 denials. COPY stands where each copy of it must differ.
func workShift(w *World, agent *Agent) {
	w.Shop.Next("/address-checks", Respond(400, `{"error":"no such street"}`))
	found := Respond(200, `{"customer":"Ann","total":12.5,"items":[`+strings.Repeat(`{"name":"Trail jacket","size":"M","price":4.1},`, 6)+`{}]}`)
	for round := range 5 {
		for range 10 {
			w.Shop.Next("/orders/W1", found)
			agent.Expect(action.Succeeded, "policy.read", "orders.get", order)
		}
		for i := range 3 {
			w.Shop.Next("/notes", Respond(200, fmt.Sprintf(`{"id":"COPY-%d-%d"}`, round, i)))
			agent.Propose("notes.create", note)
		}
		agent.Expect(action.Succeeded, "policy.destructive", "notes.delete", fmt.Sprintf(`{"id":"COPY-%d-0"}`, round))
		agent.Propose("addresses.verify", price("0.25"))
		agent.Propose("addresses.verify", price("2"))
		mail := mailTo(fmt.Sprint("customer", round, "@customer.example"))
		w.Approved(agent, action.Succeeded, "messaging.send", mail)
		agent.Propose("messaging.send", mail)
		w.Shop.Next("/orders/W1", found, found)
		w.Approved(agent, action.Succeeded, "orders.cancel", order)
		agent.Expect(action.Denied, "rule.big_refunds", "payments.refund", `{"order_id":"W1","amount":100001}`)
	}
}

// copyShift repeats the rows after first, an hour apart, each time with a new delegation and new trace ids. The chain no
// longer verifies, which a backtest does not ask.
func copyShift(w *World, first, delegation string, copies int) {
	w.UnguardTrail()
	w.SQL(strings.NewReplacer("$first", first, "$delegation", delegation, "$copies", fmt.Sprint(copies)).Replace(`
		PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; DROP INDEX trail_by_action;
		CREATE TEMP TABLE shift AS SELECT * FROM trail WHERE seq > $first ORDER BY seq;
		CREATE TEMP TABLE beside AS SELECT * FROM payloads WHERE seq > $first ORDER BY seq;
		CREATE TEMP TABLE copies AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < $copies)
			SELECT n, n * (SELECT COUNT(*) FROM shift) AS ahead FROM c;
		INSERT INTO trail SELECT workspace, seq + ahead, at + n * 3600000000, event, trace_id || '-' || n, agent, decision, hash,
			replace(replace(replace(body, '"seq":' || seq, '"seq":' || (seq + ahead)), trace_id, trace_id || '-' || n), '$delegation', '$delegation-' || n)
			FROM copies CROSS JOIN shift;
		INSERT INTO payloads SELECT workspace, seq + ahead, replace(body, 'COPY', n), masked FROM copies CROSS JOIN beside;
		UPDATE workspaces SET head_seq = (SELECT MAX(seq) FROM trail)`))
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// watchMemory returns a function that gives the most that the heap has held, and the most that Go had from the system.
func watchMemory() (peaks func() (heap, total uint64)) {
	var most [2]uint64
	stop, ticker := make(chan struct{}), time.NewTicker(5*time.Millisecond)
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	go func() {
		defer ticker.Stop()
		for {
			metrics.Read(samples)
			most[0], most[1] = max(most[0], samples[0].Value.Uint64()), max(most[1], samples[1].Value.Uint64()-samples[2].Value.Uint64())
			select {
			case <-ticker.C:
			case stop <- struct{}{}:
				return
			}
		}
	}()
	return func() (uint64, uint64) { <-stop; return most[0], most[1] }
}

// BenchmarkBacktest replays a million actions on SQLite, over HTTP. Its database takes about 4 GB; -short makes it a
// twentieth of that.
func BenchmarkBacktest(b *testing.B) {
	shifts := 10_000
	if testing.Short() {
		shifts = 500
	}
	file := Edit(b, File, "actions:\n", lookingUp, "admin: permit}", "admin: permit}\n    budget: {cap: 1000000, per: month}")
	w := NewOn(b, SQLite(b)).Start(file)
	w.Owner.Delegate("trusted")
	agent := w.Owner.NewAgent("trusted", `{"cap":"5000"}`)
	first := w.Values(`SELECT MAX(seq) FROM trail`)[0]
	workShift(w, agent)
	w.Stop()
	copyShift(w, first, agent.Delegation, shifts-1)
	w.Restart(file)
	candidate := w.Fill(Edit(b, file, "rules:\n", "rules:\n  - {name: dear, actions: [addresses.verify], if: cost.amount > 1, then: hold}\n"))

	runtime.GC()
	peaks, started := watchMemory(), cpuTime(b)
	for b.Loop() {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodPost, w.URL+"/v1/backtest", strings.NewReader(candidate))
		Must(b, err)
		request.Header.Set("Authorization", "Bearer "+w.Owner.Token)
		response, err := http.DefaultClient.Do(request)
		Must(b, err)
		var last backtest.Event
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			Must(b, json.Unmarshal(lines.Bytes(), &last))
		}
		Must(b, response.Body.Close())
		Equal(b, "replayed and changed", fmt.Sprint(last.Summary.Replayed, last.Summary.Changed), fmt.Sprint(100*shifts+1, 5*shifts))
	}
	heap, total := peaks()
	b.ReportMetric((cpuTime(b)-started).Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric(float64(heap)/1e6, "peak-heap-MB")
	b.ReportMetric(float64(total)/1e6, "peak-go-MB")
}
