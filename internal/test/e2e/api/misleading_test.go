package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// firstRelease holds what version 1 made: a database with sensitive paths, and the receipt of a refund that was
// edited from $90 to $450, approved by two, refused by the shop, and retried.
const firstRelease = "testdata/first-release"

// everyCut checks each receipt that leaving rows out can make. Only one that stops early may verify, and must say so.
func everyCut(t *testing.T, whole trail.Receipt, key string) (verified []string) {
	head, err := trail.OpenHead([]byte(whole.Head), []byte(key))
	Must(t, err)
	for kept := 1; kept < 1<<len(whole.Rows); kept++ {
		cut := whole
		cut.Rows = nil
		for i, row := range whole.Rows {
			if kept>>i&1 == 1 {
				cut.Rows = append(cut.Rows, row)
			}
		}
		if rows, err := cut.Check(head); err == nil {
			Equal(t, fmt.Sprintf("the rows %b are a beginning", kept), kept&(kept+1), 0)
			findings := cut.Findings(rows)
			Equal(t, "it says that it may go on", strings.Contains(findings.NotChecked[0], "How it ended"), len(rows) < len(whole.Rows))
			verified = append(verified, fmt.Sprint(findings.State, " ", findings.Complete))
		}
	}

	// Without the edit's payload, the $90 would be the only amount in it.
	whole.Rows = slices.Clone(whole.Rows)
	whole.Rows[1].Payload = ""
	_, err = whole.Check(head)
	Contains(t, fmt.Sprint(err), "is shown as it was in row")
	whole.Rows[0].Payload = ""
	rows, err := whole.Check(head)
	Must(t, err)
	Contains(t, fmt.Sprint(whole.Findings(rows).NotChecked), fmt.Sprintf("left out: %d, %d", rows[0].Seq, rows[1].Seq))
	return verified
}

func TestAReceiptWithRowsLeftOutDoesNotVerify(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(withRule(t, "{name: pair, actions: [payments.refund], then: hold, quorum: 2}"))
		agent, ann := w.Owner.Delegate("trusted"), w.Owner.Invite("ann@acme.example", "admin")
		id := agent.Propose("payments.refund", `{"order_id":"W1","amount":9000}`).TraceID
		w.Shop.Next("/refunds", Respond(400, "no"))
		w.Owner.Answer(id, "approve", editTo(`{"order_id":"W1","amount":45000}`)).Want(200)
		w.Restart()
		ann.Post("/v1/requests/"+id+"/reveal", "").Want(200)
		ann.Approve(id)
		agent.Await(id, action.Failed)
		w.Owner.Post("/v1/dead-letter/"+id+"/retry", "").Want(200)
		agent.Await(id, action.Succeeded)
		verified := everyCut(t, As[trail.Receipt](w.Owner.Get("/v1/trail/actions/"+id+"/receipt")), w.Owner.Get("/v1/trail/key").Body)
		Equal(t, "what verifies", strings.Join(verified, ", "),
			"held false, held false, held false, queued false, executing false, failed false, queued false, executing false, succeeded true")
	})
}

func TestAReceiptOfTheFirstReleaseWithRowsLeftOutDoesNotVerify(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(firstRelease + "/receipt.json")
	Must(t, err)
	key, err := os.ReadFile(firstRelease + "/key.txt")
	Must(t, err)
	var receipt trail.Receipt
	Must(t, json.Unmarshal(text, &receipt))
	Equal(t, "what verifies", strings.Join(everyCut(t, receipt, string(key)), ", "),
		"held false, held false, queued false, executing false, failed false, queued false, executing false, succeeded false")
}

func TestWhatAPathDidNotMaskInTheFirstReleaseIsWithheld(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	Must(t, os.CopyFS(folder, os.DirFS(firstRelease)))
	w := NewOn(t, filepath.Join(folder, "countersign.db"))
	w.TrailKey = filepath.Join(folder, "trail.key")
	w.Clock.Advance(time.Hour)
	w.Node = w.Run(w.Config())
	w.Owner = w.SignIn(OwnerEmail, "acme")
	shown := allShown(w)
	Lacks(t, shown, cardNumber, "DE111111", "DE999999")
	Contains(t, shown, `"holder":"Ann"`)
	// A parameter with a dot in its name was masked then too.
	Contains(t, w.Owner.Get("/v1/trail/export?payloads=true").Body, "twenty-six")
	w.Owner.Apply(w.Fill(File)).Want(200)
	Lacks(t, allShown(w), cardNumber, "DE111111")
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
