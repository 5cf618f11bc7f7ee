package api_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/manage/audit"
	"github.com/countersign-gate/countersign/internal/record/signer"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func savedHead(c *Client) trail.Head {
	c.T.Helper()
	head, err := trail.OpenHead([]byte(c.Get("/v1/trail/head").Want(200).Body), []byte(c.Get("/v1/trail/key").Want(200).Body))
	Must(c.T, err)
	return head
}

func exportAgainst(w *World, head trail.Head) trail.Report {
	w.T.Helper()
	report, err := (&trail.Verifier{Head: &head}).Read(strings.NewReader(w.Owner.Get("/v1/trail/export").Want(200).Body))
	Must(w.T, err)
	return report
}

func verification(w *World) audit.Verification {
	w.T.Helper()
	return As[audit.Verification](w.Owner.Get("/v1/trail/verify"))
}

// startSigned returns a world with six rows, all signed, whose trail can be changed.
func startSigned(t *testing.T) (*World, trail.Head, []trail.Row) {
	t.Parallel()
	w := Start(t, File)
	for range 3 {
		w.Owner.NewToken(`["read"]`)
	}
	head := savedHead(w.Owner)
	Equal(t, "rows signed", head.Size, 6)
	Equal(t, "problem", exportAgainst(w, head).Problem, "")
	w.UnguardTrail()
	return w, head, All[trail.Row](w.Owner, "/v1/trail")
}

// rewrite puts a well-formed chain of these rows in the place of the trail.
func rewrite(w *World, rows []trail.Row) {
	w.T.Helper()
	blob := `x'%x'`
	if sqldb.IsPostgres(w.DB) {
		blob = `'\x%x'`
	}
	statements, prev := `BEGIN; UPDATE workspaces SET head_seq = head_seq; DELETE FROM trail;`, trail.Genesis
	for i, row := range rows {
		row.Seq, row.Prev = int64(i+1), prev
		body, hash, err := row.Seal()
		Must(w.T, err)
		prev = hex.EncodeToString(hash[:])
		statements += fmt.Sprintf(`INSERT INTO trail VALUES ('acme', %d, 1, '%s', '%s', '', '', `+blob+`, '%s');`, row.Seq, row.Event, row.TraceID, hash, body)
	}
	w.SQL(statements + fmt.Sprintf(`UPDATE workspaces SET head_seq = %d, head_hash = '%s'; COMMIT`, len(rows), prev))
}

func blamed(rows []trail.Row) []trail.Row {
	rows = slices.Clone(rows)
	rows[3].Actor = "person:scapegoat@acme.example"
	return rows
}

func rekey(w *World) {
	w.T.Helper()
	s, err := store.Open(w.T.Context(), w.DB, store.Options{Now: w.Clock.Now, Alongside: true})
	Must(w.T, err)
	_, err = signer.Rekey(w.T.Context(), s, signer.Location{Key: w.TrailKey})
	Must(w.T, err)
	Must(w.T, s.Close())
}

// signedSoFar returns all that the server keeps beside its key.
func signedSoFar(w *World) (all string) {
	files, err := filepath.Glob(w.TrailKey + ".heads/*.json")
	Must(w.T, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		Must(w.T, err)
		all += string(text)
	}
	return all
}

func awaitRefusal(w *World) {
	w.T.Helper()
	Eventually(w.T, "the signer refuses", func() bool { return strings.Contains(verification(w).Problem, "no more are signed") })
}

func TestASavedHeadCatchesEveryChangeToTheDatabase(t *testing.T) {
	t.Parallel()
	sql := func(text string) func(*World, []trail.Row) { return func(w *World, _ []trail.Row) { w.SQL(text) } }
	for name, c := range map[string]struct {
		change  func(*World, []trail.Row)
		problem string
	}{
		"changed": {sql(`UPDATE trail SET body = replace(body, 'olga', 'olaf') WHERE seq = 4`), "row 4: its content does not match"},
		"removed": {sql(`DELETE FROM trail WHERE seq = 4`), "row 4: row 5 stands"},
		"inserted": {sql(`UPDATE trail SET seq = -seq WHERE seq > 3; UPDATE trail SET seq = 1 - seq WHERE seq < 0;
			INSERT INTO trail SELECT workspace, 4, at, event, trace_id, agent, decision, hash, body FROM trail WHERE seq = 2`), "row 4: row 2 stands"},
		"reordered": {sql(`UPDATE trail SET seq = -seq WHERE seq IN (4, 5); UPDATE trail SET seq = 9 + seq WHERE seq < 0`), "row 4: row 5 stands"},
		"cut":       {func(w *World, rows []trail.Row) { w.Stop(); rewrite(w, rows[:3]) }, "row 4 is missing"},
		"rewritten": {func(w *World, rows []trail.Row) { rewrite(w, blamed(rows)) }, "rows 1 to 6 are not the ones that were signed"},
	} {
		t.Run(name, func(t *testing.T) {
			w, head, rows := startSigned(t)
			c.change(w, rows)
			// Read directly, because a server that notices adds a row of its own.
			s, err := store.Open(t.Context(), w.DB, store.Options{Now: w.Clock.Now, Alongside: true})
			Must(t, err)
			defer func() { Must(t, s.Close()) }()
			write, err := (&audit.Service{Store: s}).Export(t.Context(), identity.Person{Account: identity.Account{Workspace: "acme", Role: identity.Owner}}, audit.ExportQuery{})
			Must(t, err)
			var export strings.Builder
			Must(t, write(&export))
			report, err := (&trail.Verifier{Head: &head}).Read(strings.NewReader(export.String()))
			Must(t, err)
			Equal(t, "ok", report.OK, false)
			Contains(t, report.Problem, c.problem)
			if name != "rewritten" {
				Equal(t, "the row", *report.BrokenAt, 4)
			}
		})
	}
}

func TestTheServerSignsNoRewrittenOrCutTrail(t *testing.T) {
	t.Parallel()
	for name, forge := range map[string]func([]trail.Row) []trail.Row{"rewritten": blamed, "cut": func(rows []trail.Row) []trail.Row { return rows[:3] }} {
		t.Run(name, func(t *testing.T) {
			w, head, rows := startSigned(t)
			before := signedSoFar(w)
			rewrite(w, forge(rows))
			awaitRestore(w)
			w.Restart(File)
			w.ConfirmOwner()
			awaitRefusal(w)
			Contains(t, insightKinds(w), "trail.contradicted")
			Equal(t, "the export verifies", exportAgainst(w, head).OK, false)

			for _, cover := range []string{`DELETE FROM heads`, `DELETE FROM settings WHERE name = 'era'`} {
				w.Stop()
				w.SQL(cover)
				w.Restart(File)
				Contains(t, w.Owner.Get("/v1/trail/head").Want(409).Body, "signing has stopped")
			}
			w.SQL(`UPDATE settings SET value = value || '.ffffffffffffffff.000000000000000000000000' WHERE name = 'era'`)
			w.Restart(File)
			Eventually(t, "the era is refused", func() bool { return strings.Contains(w.Log.String(), "this database's key is not at") })
			Equal(t, "what was signed", signedSoFar(w), before)

			rekey(w)
			after := savedHead(w.Owner)
			Equal(t, "the same origin", after.Origin == head.Origin, false)
			Equal(t, "problem", exportAgainst(w, after).Problem+verification(w).Problem, "")
		})
	}
}

func TestALostKeyStopsOnlySigningUntilRekey(t *testing.T) {
	w, head, _ := startSigned(t)
	oldKey := w.Owner.Get("/v1/trail/key").Body
	w.Stop()
	Must(t, os.Remove(w.TrailKey))
	w.Restart(File)
	Equal(t, "a verdict", w.Owner.Delegate("trusted").Propose("orders.get", order).State, "succeeded")
	awaitSigningStopped(w, "this database's key is not at")
	Equal(t, "the key", w.Owner.Get("/v1/trail/key").Want(200).Body, oldKey)
	_, err := os.Stat(w.TrailKey)
	Equal(t, "no key is made unasked", os.IsNotExist(err), true)

	rekey(w)
	fresh := savedHead(w.Owner)
	Equal(t, "insights", insightKinds(w), "")
	w.Client("").Get("/metrics").Want(200, "countersign_signing_stopped 0", "countersign_unsigned_rows 0")
	_, err = trail.OpenHead([]byte(w.Owner.Get("/v1/trail/head").Body), []byte(oldKey))
	Equal(t, "under the old key", err, trail.ErrNotSigned)
	Equal(t, "problems", exportAgainst(w, head).Problem+exportAgainst(w, fresh).Problem, "")
	w.Owner.Get("/v1/trail?event=trail.origin_started").Want(200, filepath.Base(fresh.Origin))

	// The new key has signed nothing in its first era, whose name anyone can read off the present one.
	w.Stop()
	before := signedSoFar(w)
	w.SQL(`UPDATE settings SET value = substr(value, 1, 12) WHERE name = 'era'`)
	w.Restart(File)
	awaitRefusal(w)
	Equal(t, "what was signed", signedSoFar(w), before)
}

func TestARestoreStartsANewOrigin(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t)).Start(File)
	early, backup := savedHead(w.Owner), SQLite(t)
	Must(t, store.Backup(t.Context(), w.DB, backup))
	w.Owner.Delegate("trusted")
	late := savedHead(w.Owner)
	w.Stop()
	w.DB = SQLite(t)
	w.Restore(backup)
	w.Restart(File)
	w.ConfirmOwner()
	head := savedHead(w.Owner)
	Equal(t, "the same origin", head.Origin == late.Origin, false)
	w.Owner.Get("/v1/trail").Want(200, "workspace.restored", "trail.origin_started")
	Equal(t, "problems", exportAgainst(w, early).Problem+exportAgainst(w, head).Problem+verification(w).Problem+insightKinds(w), "")
	Equal(t, "a head from after the backup verifies", exportAgainst(w, late).OK, false)
}

func TestTwoNodesSignWithOneKey(t *testing.T) {
	w, second := startTwo(t, File)
	owners, first := []*Client{w.Owner, w.Owner.At(second.URL)}, savedHead(w.Owner)
	heads := make([]trail.Head, 12)
	together(len(heads), func(i int) {
		owners[i%2].NewToken(`["read"]`)
		heads[i] = savedHead(owners[i%2])
	})
	w.Stop()
	w.Node = second
	w.Owner.NewToken(`["read"]`)
	last := savedHead(w.Owner)
	Equal(t, "rows signed", last.Size, first.Size+13)
	for _, head := range append(heads, last) {
		Equal(t, "origin", head.Origin, first.Origin)
		Equal(t, "problem", exportAgainst(w, head).Problem, "")
	}
	Lacks(t, w.Log.String(), "cannot sign")
}

func TestHeadsAreAnnouncedAtMostOnceAMinute(t *testing.T) {
	t.Parallel()
	w := hooked(t).Start(File + hookFor("trail.head"))
	awaitHooks(w, 1)
	var head trail.Head
	for range 3 {
		w.Clock.Advance(10 * time.Second)
		w.Owner.NewToken(`["read"]`)
		head = savedHead(w.Owner)
	}
	awaitEmptyOutbox(w)
	Equal(t, "calls within the minute", len(w.Shop.Calls("/hook")), 1)

	// The last head goes out although no row follows it.
	w.Clock.Advance(31 * time.Second)
	var hook struct {
		Data store.NoticeData `json:"data"`
	}
	Must(t, json.Unmarshal([]byte(awaitHooks(w, 2)[1].Body), &hook))
	sent, err := trail.OpenHead([]byte(hook.Data.Head), []byte(w.Owner.Get("/v1/trail/key").Body))
	Must(t, err)
	Equal(t, "the head", sent, head)
	awaitEmptyOutbox(w)
	w.Clock.Advance(time.Hour)
	w.Stop()
	Equal(t, "notices of the same head", len(w.Shop.Calls("/hook"))+len(w.Values(`SELECT id FROM notices`)), 2)
}
