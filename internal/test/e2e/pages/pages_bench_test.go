package pages_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// BenchmarkPages fetches pages from SQLite with 5,000 open requests and a million trail rows. Each should take under 100 ms.
func BenchmarkPages(b *testing.B) {
	const delegations, requestsOfEach, rows = 50, 100, 1_000_000
	w := NewOn(b, SQLite(b)).Start(File)
	agent := w.Owner.Delegate("trusted")
	for d := range delegations {
		agent = w.Owner.NewAgent("trusted", "{}")
		for i := range requestsOfEach {
			agent.Expect(action.Held, "floor.money", "payments.refund", fmt.Sprintf(`{"order_id":"A-%d-%d","amount":1999}`, d, i))
			w.Clock.Advance(time.Second)
		}
	}
	// Copies of a real verdict are the right size. They break the chain, which these pages do not check, so nothing signs it.
	w.Stop()
	w.SQL(fmt.Sprintf(`WITH RECURSIVE n(seq) AS (SELECT head_seq + 1 FROM workspaces UNION ALL SELECT seq + 1 FROM n WHERE seq < %[1]d),
			model AS MATERIALIZED (SELECT * FROM trail WHERE event = 'verdict' ORDER BY seq DESC LIMIT 1)
		INSERT INTO trail (workspace, seq, at, event, trace_id, agent, decision, hash, body)
		SELECT workspace, n.seq, at, event, printf('%%032d', n.seq / 4), agent, decision, hash, body FROM n, model;
		UPDATE workspaces SET head_seq = %[1]d`, rows))
	Equal(b, "trail rows", trailRows(w), fmt.Sprint(rows))
	w.TrailKey += ".lost"
	w.Restart(File)

	owner := visitorOf(w, w.Owner)
	for _, page := range []struct{ name, path, shows string }{
		{"inbox", "/inbox", "A-0-0"},
		{"inbox of one delegation", "/inbox?delegation=" + agent.Delegation, "A-49-0"},
		{"live", "/live", "5000"},
		{"activity", "/activity", "payments.refund"},
		{"activity with no match", "/activity?agent=buyer&decision=deny", "No rows match"},
		{"activity with no such day", "/activity?to=2020-01-01", "No rows match"},
		{"activity with no such trace", "/activity?trace_id=none", "No rows match"},
	} {
		b.Run(page.name, func(b *testing.B) {
			owner.t = b
			for b.Loop() {
				Contains(b, owner.get(page.path).want(http.StatusOK).body, page.shows)
			}
		})
	}
}
