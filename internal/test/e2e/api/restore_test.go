package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// snapshot copies every table, and returns what puts them back in one commit, under a running server too.
func snapshot(w *World) (putBack func()) {
	w.T.Helper()
	list, lock := `SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'was%'`, `BEGIN IMMEDIATE;`
	if sqldb.IsPostgres(w.DB) {
		list, lock = `SELECT tablename FROM pg_tables WHERE schemaname = current_schema() AND tablename NOT LIKE 'was%'`, `BEGIN; UPDATE workspaces SET id = id;`
	}
	if len(w.Values(strings.Replace(list, "NOT LIKE 'was%'", "LIKE 'was%'", 1))) == 0 {
		w.UnguardTrail()
	}
	save, load, prefix := lock, lock, "was"+store.NewID(time.Now())
	for _, table := range w.Values(list) {
		if table != "schema_versions" {
			save += fmt.Sprintf(`CREATE TABLE %s_%s AS SELECT * FROM %[2]s;`, prefix, table)
		}
		if table != "schema_versions" && table != "nodes" {
			load += fmt.Sprintf(`DELETE FROM %[2]s; INSERT INTO %[2]s SELECT * FROM %[1]s_%[2]s;`, prefix, table)
		}
	}
	w.SQL(save + `COMMIT`)
	return func() { w.SQL(load + `COMMIT`) }
}

func copyKey(w *World, withFolder bool) string {
	w.T.Helper()
	folder := w.T.TempDir()
	Must(w.T, os.CopyFS(folder, os.DirFS(filepath.Dir(w.TrailKey))))
	path := filepath.Join(folder, filepath.Base(w.TrailKey))
	if !withFolder {
		Must(w.T, os.RemoveAll(path+".heads"))
	}
	return path
}

func newKey(w *World, agent *Agent) *Agent {
	w.T.Helper()
	rotated := As[delegation.Delegation](w.Owner.Post("/v1/delegations/"+agent.Delegation+"/rotate", "{}"))
	return &Agent{Client: w.Client(rotated.Key), Delegation: agent.Delegation}
}

func awaitRestore(w *World) {
	w.T.Helper()
	Eventually(w.T, "a restore", func() bool { return strings.Contains(w.Log.String(), "is treated as restored") })
}

func awaitSigningStopped(w *World, why string) {
	w.T.Helper()
	w.Owner.Get("/v1/trail/head").Want(409, "signing has stopped", why)
	Eventually(w.T, "an insight", func() bool { return strings.Contains(insightKinds(w), "trail.signing_stopped") })
	w.Owner.Get("/v1/insights").Want(200, why)
	w.Client("").Get("/metrics").Want(200, "countersign_signing_stopped 1")
	got := verification(w)
	Equal(w.T, "it verifies", got.OK, false)
	Contains(w.T, got.Problem, "signing has stopped", why)
}

// queueRefund leaves an approved refund waiting ten minutes for its second try.
func queueRefund(w *World, agent *Agent) string {
	w.T.Helper()
	w.Shop.Next("/refunds", Respond(503, "", "Retry-After", "600"))
	id := agent.Propose("payments.refund", refund).TraceID
	w.Owner.Approve(id)
	Eventually(w.T, "the first try", func() bool { return strings.HasSuffix(w.Owner.Story(id), "attempt.failed") })
	return id
}

func wantUnknown(w *World, id string, refunds int) {
	w.T.Helper()
	cards := All[inbox.Card](w.Owner, "/v1/dead-letter")
	Equal(w.T, "the dead letter", fmt.Sprint(len(cards), cards[0].TraceID, " ", cards[0].State), fmt.Sprint(1, id, " unknown"))
	w.Stop()
	Equal(w.T, "calls for the refund", len(w.Shop.Calls("/refunds")), refunds)
}

func TestASnapshotThatIsPutBackPaysNothingTwice(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"stopped", "running", "rekeyed", "twice"} {
		t.Run(when, func(t *testing.T) {
			OnBoth(t, func(t *testing.T, location string) {
				w := NewOn(t, location).Start(File)
				agent := w.Owner.Delegate("trusted")
				id := queueRefund(w, agent)
				putBack := snapshot(w)
				w.Clock.Advance(11 * time.Minute)
				agent.Await(id, action.Succeeded)
				before := savedHead(w.Owner)
				if when != "running" {
					w.Stop()
				}
				switch putBack(); when {
				case "running":
					awaitRestore(w)
				case "rekeyed":
					rekey(w)
				case "twice":
					w.Restart()
					w.Stop()
					putBack()
				}
				w.Restart()
				agent.Get("/v1/actions/" + id).Want(401)
				w.ConfirmOwner()
				Contains(t, insightKinds(w), "trail.contradicted")
				newKey(w, agent).Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
				if when != "rekeyed" {
					awaitRefusal(w)
					w.Restart()
					Equal(t, "restores after a restart", len(w.Unconfirmed), 0)
					rekey(w)
				}
				Equal(t, "the same origin", savedHead(w.Owner).Origin == before.Origin, false)
				w.CheckTrail()
				wantUnknown(w, id, 2)
			})
		})
	}
}

// The key's folder is copied while the service has the call, which is all that a crash at that moment would leave.
func TestACallIsOnRecordBeforeAnyHeadCoversIt(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(File)
		agent := w.Owner.Delegate("trusted")
		id := queueRefund(w, agent)
		savedHead(w.Owner)
		putBack, crashed := snapshot(w), copyKey(w, true)
		w.Shop.Next("/refunds", func(http.ResponseWriter, *http.Request) {
			marks, _ := filepath.Glob(w.TrailKey + ".heads/*.mark")
			for _, mark := range marks {
				text, _ := os.ReadFile(mark)
				_ = os.WriteFile(filepath.Join(crashed+".heads", filepath.Base(mark)), text, 0o600)
			}
		})
		w.Clock.Advance(11 * time.Minute)
		agent.Await(id, action.Succeeded)
		w.Stop()
		putBack()
		w.TrailKey = crashed
		w.Restart()
		w.ConfirmOwner()
		wantUnknown(w, id, 2)
	})
}

func TestANoticeIsNotSentAgainThoughItLeftNoRow(t *testing.T) {
	t.Parallel()
	w := hooked(t).Start(File + hookFor("request.created"))
	w.Shop.Next("/hook", Respond(500, ""))
	w.Owner.Delegate("trusted").Propose("payments.refund", refund)
	awaitHooks(w, 1)
	w.Stop()
	putBack := snapshot(w)
	w.Clock.Advance(time.Minute)
	w.Restart()
	awaitHooks(w, 2)
	w.Stop()
	putBack()
	w.Restart()
	w.ConfirmOwner()
	awaitEmptyOutbox(w)
	Equal(t, "notices", len(w.Shop.Calls("/hook")), 2)
}

func TestARestoreRevivesNobody(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		const ann, bo, cy, di = "ann@acme.example", "bo@acme.example", "cy@acme.example", "di@acme.example"
		w := NewOn(t, location).Start(File)
		removed, stolen, token := w.Owner.Invite(ann, "admin"), w.Owner.Invite(bo, "admin"), w.Owner.NewToken(`["read"]`)
		agent, ownAgent := removed.Delegate("trusted"), w.Owner.Delegate("support")
		invitation := As[account.Person](w.Owner.Post("/v1/people", `{"email":"`+cy+`","role":"admin"}`)).Invite
		reset := As[account.Person](w.Owner.Post("/v1/people/"+bo+"/reset", "")).Invite
		w.Stop()
		w.Restore("")
		w.Restart()

		anyone, code := w.Client(""), w.Unconfirmed[0].Code
		signIn := func(email string) Reply {
			return anyone.Post("/v1/signin", fmt.Sprintf(`{"email":%q,"password":%q}`, email, Password))
		}
		accept := func(link string) Reply {
			return anyone.Post("/v1/invites/accept", fmt.Sprintf(`{"invite":%q,"password":"a new password"}`, link))
		}
		confirm := func(code, people string) Reply {
			return anyone.Post("/v1/restore/confirm", fmt.Sprintf(`{"code":%q,"people":[%s]}`, code, people))
		}
		allAreOut := func(why string) {
			for _, old := range []*Client{w.Owner, removed, stolen, token} {
				old.Get("/v1/people").Want(401)
			}
			agent.Send("", "k", "orders.get", order).Want(401)
			ownAgent.Send("", "k", "orders.get", order).Want(401)
			for _, link := range []string{invitation, reset, code} {
				accept(link).Want(401)
			}
			for _, email := range []string{OwnerEmail, ann, bo, "nobody@acme.example"} {
				signIn(email).Want(401, why)
			}
		}
		allAreOut("restore --link")
		w.Client(code).Get("/v1/people").Want(403)
		anyone.Post("/v1/restore/people", `{"code":"`+code+`"}`).Want(200, ann, bo, cy)

		const olga = `{"email":"` + OwnerEmail + `"}`
		confirm(reset, olga).Want(401)
		for people, problem := range map[string]string{
			``: "at least one owner", olga + "," + olga: "twice", olga + `,{"email":"` + di + `"}`: "not in the backup",
			`{"email":"` + bo + `","role":"owner"}`: "an operator", olga + `,{"email":"` + bo + `","role":"member","operator":true}`: "an owner or admin",
		} {
			confirm(code, people).Want(400, problem)
		}
		mistaken := As[account.Roster](confirm(code, olga+`,{"email":"`+bo+`"},{"email":"`+cy+`"}`))
		roster := As[account.Roster](confirm(code, olga+`,{"email":"`+bo+`","role":"member"},{"email":"`+di+`","role":"auditor"}`))
		allAreOut("the password is wrong")
		accept(mistaken.People[1].Invite).Want(401)
		accept(mistaken.People[2].Invite).Want(401)
		w.Owner = w.Client(As[account.Session](accept(roster.People[0].Invite)).Token)
		confirm(code, olga).Want(401)
		accept(roster.People[1].Invite).Want(200, `"role":"member"`)

		var people string
		for _, p := range All[account.Person](w.Owner, "/v1/people") {
			people += fmt.Sprint(p.Email, " ", p.Role, " ", p.Operator, "; ")
		}
		Equal(t, "people", people, "bo@acme.example member false; di@acme.example auditor false; olga@acme.example owner true; ")
		w.Owner.Get("/v1/delegations/"+agent.Delegation).Want(200, `"delegator_removed":true`)
		w.Owner.Do("DELETE", "/v1/campaigns/kill_switch", "").Want(204)
		Equal(t, "with a new key", newKey(w, ownAgent).Propose("orders.get", order).State, action.Succeeded)
	})
}

func TestErasuresAreMadeAgain(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(File)
		agent := w.Owner.Delegate("trusted")
		settled, kept := agent.Propose("notes.create", `{"text":"private"}`).TraceID, agent.Propose("notes.create", `{"text":"public"}`).TraceID
		held := agent.Propose("payments.refund", `{"order_id":"private","amount":1}`).TraceID
		task := agent.Propose("tasks.create", `{"title":"private"}`).TraceID
		w.Owner.Apply(w.Fill(File) + "# private two\n").Want(200)
		w.Owner.Apply(w.Fill(File) + "# private three\n").Want(200)
		putBack := snapshot(w)

		w.Owner.Answer(held, "reject").Want(200)
		Equal(t, "the to-do is done", w.Owner.Post("/v1/tasks/"+task+"/done", "").Status < 300, true)
		for _, id := range []string{settled, held, task} {
			w.Owner.Post("/v1/trail/actions/"+id+"/erase", "").Want(204)
		}
		w.Owner.Apply(w.Fill(File) + "# four\n").Want(200)
		w.Owner.Apply(w.Fill(File) + "# five\n").Want(200)
		for version := 2; version <= 4; version++ {
			eraseVersion(w, version)
		}
		w.Stop()
		putBack()
		Equal(t, "restored", fmt.Sprint(w.Restore("")), "[{acme 1 4}]")
		w.Restart()
		w.ConfirmOwner()
		stored := func() string {
			return strings.Join(append(w.Values(`SELECT body FROM payloads`), w.Values(`SELECT source FROM versions`)...), "")
		}
		Equal(t, "what is left", strings.Count(stored(), "private"), 1)
		Contains(t, stored(), "private three", "public")
		w.Owner.Get("/v1/trail/actions/"+kept).Want(200, "public")
		Equal(t, "the dead letter", len(All[inbox.Card](w.Owner, "/v1/dead-letter")), 0)
		Equal(t, "insights", insightKinds(w), "workspace.erasure_due")

		w.Owner.Apply(w.Fill(File) + "# another four\n").Want(200)
		Eventually(t, "the version in force is erased", func() bool { return insightKinds(w) == "" })
		Lacks(t, stored(), "private")
		w.Owner.Apply(w.Fill(File) + "# another five\n").Want(200)
		w.CheckTrail()
		w.Stop()
		Equal(t, "restored again", fmt.Sprint(w.Restore("")), "[{acme 0 0}]")
		Contains(t, stored(), "another four")
	})
}

// eraseVersion erases as a node with another folder would, so that only the signer can note it.
func eraseVersion(w *World, version int) {
	w.T.Helper()
	s, err := store.Open(w.T.Context(), w.DB, store.Options{Now: w.Clock.Now, Alongside: true})
	Must(w.T, err)
	Must(w.T, s.Write(w.T.Context(), "acme", func(tx *store.Tx) error { return tx.EraseVersion("operator", version) }))
	Must(w.T, s.Close())
}

func TestAnErasureThatCannotBeNotedIsRefused(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	id, notes := w.Owner.Delegate("trusted").Propose("notes.create", `{"text":"private"}`).TraceID, w.TrailKey+".heads/acme.erased"
	Must(t, os.Mkdir(notes, 0o700))
	w.Owner.Post("/v1/trail/actions/"+id+"/erase", "").Want(503, "nothing was erased")
	w.Owner.Get("/v1/trail/actions/"+id).Want(200, "private")
	Must(t, os.Remove(notes))
	w.Owner.Post("/v1/trail/actions/"+id+"/erase", "").Want(204)
	text, err := os.ReadFile(notes)
	Must(t, err)
	Contains(t, string(text), id)
}

func TestARestoreThatWasCutShortIsFinishedAtTheNextStart(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	id := queueRefund(w, w.Owner.Delegate("trusted"))
	w.Stop()
	Must(t, store.OpenToRestore(t.Context(), "", w.DB, store.Options{Now: w.Clock.Now}, func(s *store.Store) error {
		return s.BeginRestore(t.Context(), "acme", store.Rollback{})
	}))
	w.Clock.Advance(time.Hour)
	w.Restart()
	w.ConfirmOwner()
	wantUnknown(w, id, 1)
}

func TestANewDatabaseBesideAnOldKeyStartsANewOrigin(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t)).Start(File)
	first, firstOwner, origins := w.DB, w.Owner, map[string]bool{savedHead(w.Owner).Origin: true}
	for _, key := range []string{copyKey(w, false), w.TrailKey} {
		w.Stop()
		w.DB, w.TrailKey = SQLite(t), key
		w.Start(File)
		origins[savedHead(w.Owner).Origin] = true
		Equal(t, "problems", insightKinds(w)+verification(w).Problem, "")
	}
	Equal(t, "origins", len(origins), 3)

	w.Stop()
	w.DB, w.Owner = first, firstOwner
	w.Restart()
	w.Owner.NewToken(`["read"]`)
	Equal(t, "the first database's origin", origins[savedHead(w.Owner).Origin], true)
	Lacks(t, w.Log.String(), "level=ERROR")
}

func TestANodeWithNoRecordSignsNothing(t *testing.T) {
	w, head, rows := startSigned(t)
	w.Stop()
	rewrite(w, blamed(rows))
	w.SQL(`DELETE FROM heads`)
	w.TrailKey = copyKey(w, false)
	w.Restart()
	awaitSigningStopped(w, "has no record of what was signed")
	Equal(t, "what was signed", signedSoFar(w), "")
	rekey(w)
	Equal(t, "the same origin", savedHead(w.Owner).Origin == head.Origin, false)
}

func TestSigningGoesOnOnceTheRecordIsBack(t *testing.T) {
	w, head, _ := startSigned(t)
	w.Stop()
	record := w.TrailKey + ".heads"
	w.TrailKey = copyKey(w, false)
	w.Restart()
	w.Owner.NewToken(`["read"]`)
	awaitSigningStopped(w, "has no record of what was signed")
	w.Stop()
	Must(t, os.RemoveAll(w.TrailKey+".heads"))
	Must(t, os.Rename(record, w.TrailKey+".heads"))
	w.Restart()
	Equal(t, "origin", savedHead(w.Owner).Origin, head.Origin)
	Equal(t, "problems", insightKinds(w)+verification(w).Problem, "")
}

func TestAStaleOrUnsharedFolderCausesNoRestore(t *testing.T) {
	t.Parallel()
	w := NewOn(t, Postgres(t)).Start(File)
	agent := w.Owner.Delegate("trusted")
	w.Stop()
	putBack, keys := snapshot(w), []string{copyKey(w, true), copyKey(w, false)}
	w.Restart()
	work := func() {
		for _, key := range keys {
			config := w.Config()
			config.TrailKey = key
			second := w.Run(config)
			for range 2 {
				Equal(t, "on the second", agent.At(second.URL).Propose("notes.create", note).State, action.Succeeded)
				Equal(t, "on the first", agent.Propose("notes.create", note).State, action.Succeeded)
			}
			savedHead(w.Owner.At(second.URL))
			w.Owner.At(second.URL).Get("/v1/trail/verify").Want(200, `"ok":true`)
			second.Stop()
		}
		Equal(t, "insights", insightKinds(w), "")
	}
	work()

	// Now the other folders also remember rows that a restore has dealt with.
	w.Stop()
	putBack()
	w.Restore("")
	w.Restart()
	w.ConfirmOwner()
	agent = newKey(w, agent)
	w.Owner.Do("DELETE", "/v1/campaigns/kill_switch", "").Want(204)
	work()
}

func TestOneNodesCallIsNotRepeatedByAnotherAfterAFailover(t *testing.T) {
	w, second := startTwo(t, File)
	agent := w.Owner.Delegate("trusted")
	id := queueRefund(w, agent)
	putBack := snapshot(w)
	w.Clock.Advance(11 * time.Minute)
	agent.Await(id, action.Succeeded)
	putBack()
	awaitRestore(w)
	second.Stop()
	w.Restart()
	w.ConfirmOwner()
	Equal(t, "restores", strings.Count(w.Owner.Get("/v1/trail").Body, "workspace.restored"), 1)
	wantUnknown(w, id, 2)
}

func TestARehearsalTakesNothingFromItsOriginalUntilItCalls(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t)).Start(File)
	agent, owner, original, backup, rehearsal := w.Owner.Delegate("trusted"), w.Owner, w.DB, SQLite(t), SQLite(t)
	Must(t, store.Backup(t.Context(), original, backup))
	serve := func(db string) {
		w.DB = db
		w.Restart()
	}
	w.Stop()
	w.DB = rehearsal
	w.Restore(backup)
	serve(rehearsal)
	w.ConfirmOwner()
	serve(original)
	owner.Get("/v1/people").Want(200)

	serve(rehearsal)
	w.Owner.Do("DELETE", "/v1/campaigns/kill_switch", "").Want(204)
	Equal(t, "a call", newKey(w, agent).Propose("notes.create", note).State, action.Succeeded)
	serve(original)
	owner.Get("/v1/people").Want(401)
}

func TestARollbackEndsMCPSessionsAndKeptForms(t *testing.T) {
	t.Parallel()
	u, keys := newGitChild(t)
	w := Start(t, gitFile(t, keys))
	agent := workingIn(w, "a")
	w.SQL(`INSERT INTO forms VALUES ('f', 'acme', 'p', 'result', '', 1, 9000000000000000, '', '')`)
	putBack := snapshot(w)
	succeed(agent, "git.cd", `{"dir":"b"}`)
	savedHead(w.Owner)
	putBack()
	awaitRestore(w)
	Eventually(t, "the server that remembers b ends", func() bool { return len(u.running()) == 0 })
	Equal(t, "forms", len(w.Values(`SELECT id FROM forms`)), 0)
}

func TestANewWorkspaceGetsNoOwnerFromARestoredOne(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	w.Stop()
	w.Restore("")
	config := w.Config(Edit(t, File, "id: acme", "id: other"))
	config.OwnerEmail, config.OwnerPassword = "", ""
	w.Node = w.Run(config)
	Equal(t, "its people", len(w.Values(`SELECT id FROM people WHERE workspace = 'other'`)), 0)
	Contains(t, w.SetupInvite, "csi_")
}

func TestWithoutItsRecordAnOldCopyPaysNothingAgain(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(File)
		agent := w.Owner.Delegate("trusted")
		id := queueRefund(w, agent)
		putBack := snapshot(w)
		blind := w.Config()
		blind.TrailKey = copyKey(w, false)
		// A node that joins a running one doubts nothing.
		if sqldb.IsPostgres(location) {
			w.Run(blind).Stop()
		}
		w.Clock.Advance(11 * time.Minute)
		agent.Await(id, action.Succeeded)
		w.Stop()
		putBack()
		if sqldb.IsPostgres(location) {
			Eventually(t, "the stopped node's connection goes", func() bool {
				return len(w.Values(`SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid::int = hashtext(current_schema())`)) == 0
			})
		}
		w.TrailKey = copyKey(w, false)
		w.Restart()
		wantUnknown(w, id, 2)
	})
}

func TestAnOldCopyBesideItsOriginalIsNoticedAndARenamedFileKeepsItsKey(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t))
	w.TrailKey = ""
	agent := w.Start(File).Owner.Delegate("trusted")
	id := queueRefund(w, agent)
	w.Stop()
	original := w.DB
	text, err := os.ReadFile(original)
	Must(t, err)
	Must(t, os.WriteFile(original+".bak", text, 0o600))
	w.DB = filepath.Join(filepath.Dir(original), "renamed.db")
	Must(t, os.Rename(original, w.DB))
	w.Restart()
	w.Clock.Advance(11 * time.Minute)
	agent.Await(id, action.Succeeded)
	w.Owner.Get("/v1/trail/head").Want(200)
	w.Stop()

	Must(t, os.Rename(w.DB, original))
	w.DB = original + ".bak"
	w.Restart()
	w.ConfirmOwner()
	wantUnknown(w, id, 2)
}

func TestARestoreBesideARunningOriginalTakesNothingFromIt(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t))
	w.TrailKey = ""
	w.Start(File)
	backup := filepath.Join(t.TempDir(), "monday.db")
	Must(t, store.Backup(t.Context(), w.DB, backup))

	rehearsal := NewOn(t, filepath.Join(filepath.Dir(w.DB), "restored.db"))
	rehearsal.TrailKey = ""
	rehearsal.Restore(backup)
	rehearsal.Node = rehearsal.Run(rehearsal.Config(File))
	rehearsal.ConfirmOwner()
	rehearsal.Owner.Do("DELETE", "/v1/campaigns/kill_switch", "").Want(204)
	rehearsal.Owner.Delegate("trusted").Expect(action.Succeeded, "policy.write", "notes.create", note)
	rehearsal.Owner.Get("/v1/trail/head").Want(200)

	w.Restart()
	w.Owner.NewToken(`["read"]`)
	w.Owner.Get("/v1/trail/head").Want(200)
}

func TestARestoreMarksAllThatWasUnfinishedUnknown(t *testing.T) {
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
		if !sqldb.IsPostgres(location) {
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
