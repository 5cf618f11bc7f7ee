package api_test

import (
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func wantMismatch(w *World, parts ...string) {
	w.T.Helper()
	got := verification(w)
	Equal(w.T, "ok", got.OK, false)
	Contains(w.T, got.Problem, parts...)
}

func TestVerifyFindsWhatWasChangedBesideTheTrail(t *testing.T) {
	t.Parallel()
	const (
		its    = ` WHERE id = 'ID'`
		beside = ` WHERE seq = (SELECT seq FROM actions` + its + `)`
	)
	for name, c := range map[string][2]string{
		"a changed payload":     {`UPDATE payloads SET body = replace(body, '1999', '9999')` + beside, "does not match the digest"},
		"a changed masked copy": {`UPDATE payloads SET masked = replace(masked, '1999', '9999')` + beside, "does not match the digest"},
		"a deleted payload":     {`DELETE FROM payloads` + beside, "has lost the payload"},
		"a deleted masked copy": {`UPDATE payloads SET masked = ''` + beside, "has lost the payload"},
		"a feigned erasure":     {`DELETE FROM payloads` + beside + `; UPDATE actions SET remains = '{}'` + its, "Erased:true"},
		"a forged approval":     {`UPDATE actions SET state = 'queued', approved = TRUE, tries_left = 3, due_at = 9000000000000000` + its, "is stored as"},
		"a forged answer":       {`UPDATE requests SET answers = '[{"answer":"approve","by":"ann@acme.example"}]'` + its, "ann@acme.example that is in no row"},
		"another's outcome":     {`UPDATE actions SET outcome_seq = 5` + its, "not its own"},
		"a deleted action":      {`DELETE FROM actions` + its, "is gone"},
		"a disguised deletion":  {`DELETE FROM actions` + its + `; UPDATE trail SET event = 'x' WHERE trace_id = 'ID'`, "is gone"},
		"a misfiled row":        {`UPDATE trail SET trace_id = '' WHERE trace_id = 'ID'`, "filed under another"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := Start(t, withIBAN(t, File))
			id := w.Owner.Delegate("trusted").Propose("payments.refund", payout).TraceID
			w.CheckTrail()
			w.UnguardTrail()
			w.SQL(strings.ReplaceAll(c[0], "'ID'", "'"+id+"'"))
			wantMismatch(w, c[1])
		})
	}
}

func TestAForgedApprovalStillShowsOnceItHasRun(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", refund).TraceID
	w.SQL(`UPDATE actions SET state = 'queued', approved = TRUE, tries_left = 3 WHERE id = '` + id + `'`)
	agent.Await(id, action.Succeeded)
	w.SQL(`UPDATE actions SET approved = FALSE`)
	wantMismatch(w, id, `went from "held" to "executing"`)
}

func TestAForgedShareOfAQuorumStillShowsOnceItIsTakenOut(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule))
	_, bo := inviteAnnAndBo(w)
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", largeRefund).TraceID
	w.SQL(`UPDATE requests SET answers = '[{"answer":"approve","by":"ann@acme.example"}]'`)
	bo.Approve(id)
	agent.Await(id, action.Succeeded)
	w.SQL(`UPDATE requests SET answers = '[]'`)
	wantMismatch(w, id, "quorum")
}

func TestAnActionRenewedInTheDeadLetterVerifies(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	w.Shop.Next("/refunds", Respond(400, "no"))
	id := w.Approved(w.Owner.Delegate("trusted"), action.Failed, "payments.refund", refund).TraceID
	w.Owner.Apply(w.Fill(Edit(t, File, "POST /refunds", "POST /elsewhere"))).Want(200)
	w.Owner.Post("/v1/dead-letter/"+id+"/retry", "")
	Contains(t, w.Owner.Story(id), "outcome request.renewed")
	w.CheckTrail()
}

func TestVerifyFindsAChangedVersionPersonOrDelegation(t *testing.T) {
	const first = ` WHERE version = 1`
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(File)
		w.Owner.Apply(w.Fill(File) + "\n# again\n").Want(200)
		w.Owner.Invite("mo@acme.example", "member")
		w.Owner.Post("/v1/delegations/"+w.Owner.NewAgent("buyer", `{"cap":"5"}`).Delegation+"/revoke", "").Want(200)
		for _, c := range [][3]string{
			{"versions", `UPDATE versions SET source = (SELECT source FROM versions WHERE version = 2)` + first, "version 1 has another text"},
			{"versions", `UPDATE versions SET source = substr(source, 1, 0)` + first, "version 1 has lost its text"},
			{"versions", `UPDATE versions SET author = 'person:mo@acme.example'` + first, `version 1 is stored with the author "person:mo@acme.example"`},
			{"versions", `UPDATE versions SET at = at + 1000000` + first, "version 1 is stored with the time"},
			{"versions", `DELETE FROM versions` + first, "version 1 is in the trail, but gone"},
			{"versions", `INSERT INTO versions (workspace, version, at, author, source) SELECT workspace, 3, at, author, source FROM versions` + first,
				"version 3 is in the database, but no row"},
			{"people", `UPDATE people SET role = 'admin' WHERE role = 'member'`, `mo@acme.example is stored with the role "admin"`},
			{"people", `UPDATE people SET operator = TRUE`, `mo@acme.example is stored with the operator "true"`},
			{"people", `UPDATE people SET email = 'al@acme.example' WHERE role = 'member'`, "al@acme.example is in the database, but no row"},
			{"delegations", `UPDATE delegations SET state = 'running'`, `the state "running", but its rows say "revoked"`},
			{"delegations", `UPDATE delegations SET toggles = '{}'`, "the toggles"},
			{"delegations", `UPDATE delegations SET agent = 'trusted'`, "the agent"},
			{"delegations", `UPDATE delegations SET delegator_id = (SELECT id FROM people WHERE role = 'member')`, `"mo@acme.example"`},
		} {
			w.CheckTrail()
			w.SQL(`CREATE TABLE kept AS SELECT * FROM ` + c[0] + `; ` + c[1])
			wantMismatch(w, c[2])
			w.SQL(strings.ReplaceAll(`DELETE FROM $; INSERT INTO $ SELECT * FROM kept; DROP TABLE kept`, "$", c[0]))
		}
		w.SQL(`UPDATE workspaces SET version = 1`)
		wantMismatch(w, `the file in force is stored with the version "1", but its rows say "2"`)
	})
}
