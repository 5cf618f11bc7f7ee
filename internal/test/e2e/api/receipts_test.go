package api_test

import (
	"encoding/csv"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// checkedReceipt returns a receipt's text, once it has verified with the key alone and has the action's whole story.
func checkedReceipt(w *World, id string) string {
	w.T.Helper()
	reply := w.Owner.Get("/v1/trail/actions/" + id + "/receipt")
	receipt := As[trail.Receipt](reply)
	head, err := trail.OpenHead([]byte(receipt.Head), []byte(w.Owner.Get("/v1/trail/key").Body))
	Must(w.T, err)
	rows, err := receipt.Check(head)
	Must(w.T, err)
	Equal(w.T, "rows", len(rows), len(strings.Fields(w.Owner.Story(id))))
	return reply.Body
}

func TestAReceiptTellsOneStoryAndNoSecret(t *testing.T) {
	t.Parallel()
	w := Start(t, withIBAN(t, File))
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", payout).TraceID
	other := agent.Propose("notes.create", note).TraceID
	w.Shop.Next("/refunds", Respond(200, `{"paid":"`+iban+`"}`))
	w.Owner.Answer(id, "approve", `"note":"checked `+iban+`"`).Want(200)
	agent.Await(id, action.Succeeded)
	text := checkedReceipt(w, id)
	Contains(t, text, "1999", "floor.money", "person:"+OwnerEmail, "checked "+action.Masked, "paid")
	Lacks(t, text, "370400", other, "called back", "notes.create")
	w.Owner.Get("/v1/trail/actions/" + strings.Repeat("0", 32) + "/receipt").Want(404)

	w.SQL(`UPDATE payloads SET masked = replace(masked, '1999', '9999')`)
	w.Owner.Get("/v1/trail/actions/"+id+"/receipt").Want(409, "verify it")
}

func TestReceiptsSpanTheTreesBlocks(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", refund).TraceID
	for range 3 {
		together(20, func(int) {
			for range 52 {
				agent.Propose("no.such", "{}")
			}
		})
		checkedReceipt(w, id)
		w.Clock.Advance(time.Minute) // for the agent's rate
	}
	w.Owner.Approve(id)
	agent.Await(id, action.Succeeded)
	Equal(t, "a small file", len(checkedReceipt(w, id)) < 10_000, true)
	for _, edge := range w.Values(`SELECT trace_id FROM trail WHERE seq IN (1024, 1025, 2048, 2049, 3072, 3073)`) {
		Lacks(t, checkedReceipt(w, edge), id)
	}
}

func TestAPayloadFromBeforeItWasSensitiveIsWithheld(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, withIBAN(t, File), "\n    sensitive: [iban]", ""))
	id := w.Owner.Delegate("trusted").Propose("payments.refund", payout).TraceID
	shown := func() string {
		return checkedReceipt(w, id) + w.Owner.Get("/v1/trail/export?payloads=true").Want(200).Body
	}
	Contains(t, shown(), iban)
	w.Owner.Apply(w.Fill(withIBAN(t, File))).Want(200)
	Lacks(t, shown(), iban)
	w.Owner.Answer(id, "approve", editTo(`{"order_id":"W-edited","amount":5,"iban":"`+action.Masked+`"}`)).Want(200)
	Eventually(t, "it runs", func() bool { return w.Owner.Card(id).State == action.Succeeded })
	Lacks(t, shown(), iban)
	Contains(t, shown(), "W-edited")
}

func TestAnExportByTimeAndWithPayloads(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	for _, text := range []string{"early", `middle \u202e \"😀\"`, "tardy"} {
		w.Clock.Advance(time.Hour)
		agent.Propose("notes.create", `{"text":"`+text+`"}`)
	}
	check := func(v trail.Verifier, text string) trail.Report {
		report, err := v.Read(strings.NewReader(text))
		Must(t, err)
		return report
	}
	part := w.Owner.Get("/v1/trail/export?payloads=true&from=2026-07-15T15:30:00Z&to=2026-07-15T16:30:00Z").Want(200, "middle").Body
	Lacks(t, part, "early", "tardy")
	Equal(t, "the part", check(trail.Verifier{Partial: true}, part), trail.Report{OK: true, Rows: 3})
	for _, empty := range []string{"from=2030-01-01T00:00:00Z", "to=2020-01-01T00:00:00Z", "from=2026-07-15T16:30:00Z&to=2026-07-15T15:30:00Z"} {
		Equal(t, empty, w.Owner.Get("/v1/trail/export?"+empty).Want(200).Body, "")
	}
	head, whole := savedHead(w.Owner), w.Owner.Get("/v1/trail/export?payloads=true").Body
	Equal(t, "problem", check(trail.Verifier{Head: &head}, whole).Problem, "")
	Contains(t, check(trail.Verifier{Head: &head}, Edit(t, whole, "early", "EARLY")).Problem, "its payload does not match")
}

func TestNoCellOfACSVCanBecomeAFormula(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	for _, text := range []string{"=1+1", "+1", "-1", "@SUM(1)", " =1", "\t=1", "\r=1", "a\n=1", "a;=1", `a;"=1`, `a",=1`, "＝1", "\u00a0=1", "\u3000=1", ";;=1;-1"} {
		quoted, err := json.Marshal(text)
		Must(t, err)
		agent.Send("", text, "no.such", fmt.Sprintf(`{"text":%s}`, quoted))
		agent.Post("/v1/actions", fmt.Sprintf(`{"action":%s,"parameters":{},"idempotency_key":"k"}`, quoted))
		w.Owner.Post("/v1/tokens", fmt.Sprintf(`{"name":%s,"permissions":["read"]}`, quoted))
	}
	w.Owner.Invite("-2+3@acme.example", "member")
	text := w.Owner.Get("/v1/trail/export?format=csv&payloads=true").Want(200, "\ufeffseq,at,", "'-2+3@acme.example", "a;'=1").Body
	table, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	Must(t, err)
	Equal(t, "lines", strings.Count(text, "\n"), len(All[trail.Row](w.Owner, "/v1/trail"))+1)
	formula := regexp.MustCompile(`(^|[;\t\r\n])[\s\pZ"]*[=+\-@＝]`)
	for _, row := range table {
		for _, cell := range row {
			Equal(t, "a formula in "+cell, formula.MatchString(cell), false)
		}
	}
}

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
