package compat_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// The first release's databases have no kill switch and no failing rule, so this adds the rows that it wrote for them.
func TestTheFirstReleasesKillSwitchAndShadowFailuresCarryOver(t *testing.T) {
	upgrade := func(t *testing.T, w *World, dialect string) {
		folder := t.TempDir()
		Must(t, os.CopyFS(folder, os.DirFS(filepath.Join("testdata", "v1", dialect))))
		var m memory
		Must(t, json.Unmarshal([]byte(read(t, folder, "memory.json")), &m))
		w.SQL(`INSERT INTO campaigns VALUES ('acme', 'kill_switch', 19, '{"name":"kill_switch","agents":["buyer","support"]}', 'mo@acme.example', 1)`)
		for seq, rule := range []string{"trial", "trial", "gone"} {
			w.SQL(fmt.Sprintf(`INSERT INTO shadows VALUES ('acme', 'engine.error', 'deny', TRUE, %[1]d, %[2]d, '%[3]s');
				INSERT INTO payloads (workspace, seq, body) VALUES ('acme', %[1]d, '{"salt":"s","data":{"version":1,"verdict":{"matched":[{"layer":"policy",
				"rule":"engine.error","effect":"deny","shadow":true,"detail":"The rule %[4]s could not be checked: no such key: size."}]}}}')`,
				seq+1, m.At.UnixMicro(), m.Refund, rule))
		}
		w.Clock.Set(m.At)
		w.TrailKey = filepath.Join(folder, "trail.key")
		w.Node = w.Run(w.Config())
		w.Owner = w.Client(m.Session)

		var report string
		for _, f := range All[store.ShadowFinding](w.Owner, "/v1/shadow") {
			report += fmt.Sprintf("%s %s %d/%d; ", f.Rule, f.Effect, f.Errors, f.Matched)
		}
		Equal(t, "report", report, "rule.trial deny 2/2; rule.trial hold 0/2; engine.error deny 1/1; ")

		agent, pulls := &Agent{Client: w.Client(m.Key)}, All[store.Campaign](w.Owner, "/v1/campaigns")[1].Pulls
		Equal(t, "pulls", fmt.Sprint(len(pulls), pulls[0].Agents, pulls[0].By), "1 [buyer support]mo@acme.example")
		agent.Expect(action.Denied, "campaign.kill_switch", "tasks.create", `{"title":"Stopped"}`)
		w.Owner.Do("DELETE", "/v1/kill-switch/pulls/"+pulls[0].ID, "").Want(200, `"still_on":[]`)
		agent.Expect(action.Succeeded, "policy.write", "tasks.create", `{"title":"Lifted"}`)
	}
	t.Run("sqlite", func(t *testing.T) {
		w := NewOn(t, SQLite(t))
		write(t, read(t, "testdata", "v1", "sqlite", "countersign.db"), w.DB)
		upgrade(t, w, "sqlite")
	})
	t.Run("postgres", func(t *testing.T) {
		w := NewOn(t, Postgres(t))
		w.SQL(read(t, "testdata", "v1", "postgres", "dump.sql"))
		upgrade(t, w, "postgres")
	})
}
