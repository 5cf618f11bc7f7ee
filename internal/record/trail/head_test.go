package trail_test

import (
	"crypto/rand"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
	"pgregory.net/rapid"

	"github.com/countersign-gate/countersign/internal/record/trail"
)

// reference is x/mod's tree over the same leaves.
type reference []tlog.Hash

func (r *reference) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, i := range indexes {
		hashes = append(hashes, (*r)[i])
	}
	return hashes, nil
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func headOf(t rapid.TB, rows []sealed) (trail.Head, *reference) {
	tree := &reference{}
	for i, row := range rows {
		hashes, err := tlog.StoredHashes(int64(i), row.hash[:], tree)
		must(t, err)
		*tree = append(*tree, hashes...)
	}
	root, err := tlog.TreeHash(int64(len(rows)), tree)
	must(t, err)
	return trail.Head{Origin: "countersign/acme/1", Size: int64(len(rows)), Root: root}, tree
}

func against(t rapid.TB, head trail.Head, text string) trail.Report {
	report, err := (&trail.Verifier{Head: &head}).Read(strings.NewReader(text))
	must(t, err)
	return report
}

func verdicts(n int) []trail.Row { return slices.Repeat([]trail.Row{verdictRow()}, n) }

// changed returns text with one byte replaced, removed or added.
func changed(t *rapid.T, text string) string {
	at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
	return text[:at] + rapid.StringMatching(`[!-~]?`).Draw(t, "new") + text[at+rapid.IntRange(0, 1).Draw(t, "removed"):]
}

func TestTheTreeAgreesWithTlog(t *testing.T) {
	rows := chain(t, verdicts(1100)...)
	_, stored := headOf(t, rows)
	var tree trail.Tree
	for _, row := range rows {
		tree.Append(row.hash[:])
		if want, err := tlog.TreeHash(row.seq, stored); err != nil || tree.Root() != want || len(tree.Peaks) > 11 {
			t.Fatalf("at %d rows: %v with %d peaks, want %v, %v", row.seq, tree.Root(), len(tree.Peaks), want, err)
		}
	}
}

func TestAnyChangeToARowIsCaughtEvenIfTheChainIsMadeAnew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := verdicts(rapid.IntRange(1, 9).Draw(t, "rows"))
		honest := chain(t, rows...)
		head, _ := headOf(t, honest)
		if report := against(t, head, export(honest)); !report.OK {
			t.Fatal(report.Problem)
		}
		i := rapid.IntRange(0, len(rows)-1).Draw(t, "row")
		forged := slices.Clone(honest)
		if forged[i].body = []byte(changed(t, string(honest[i].body))); string(forged[i].body) == string(honest[i].body) {
			return
		}
		if report := against(t, head, export(forged)); report.OK || *report.BrokenAt != int64(i+1) {
			t.Fatalf("%s: %+v", forged[i].body, report)
		}
		if json.Unmarshal(forged[i].body, &rows[i]) != nil || export(chain(t, rows...)) == export(honest) {
			return
		}
		if report := against(t, head, export(chain(t, rows...))); report.OK || report.Rows != 0 || !strings.Contains(report.Problem, "rewritten") {
			t.Fatalf("%s, in a new chain: %+v", forged[i].body, report)
		}
	})
}

func TestAnyChangeToAReceiptIsCaught(t *testing.T) {
	const payload = `{"salt":"s","data":{"note":"fine"}}`
	rows := verdicts(7)
	rows[2].Payload = trail.Digest(payload)
	rows[6].Event, rows[6].Follows = "request.revealed", 3
	all := chain(t, rows...)
	head, tree := headOf(t, all)
	private, key, err := note.GenerateKey(rand.Reader, head.Origin)
	must(t, err)
	signer, err := note.NewSigner(private)
	must(t, err)
	signed, err := note.Sign(&note.Note{Text: head.Text()}, signer)
	must(t, err)
	receipt := trail.Receipt{Format: trail.ReceiptFormat, TraceID: rows[0].TraceID, Head: string(signed)}
	for _, i := range []int64{2, 6} {
		proof, err := tlog.ProveRecord(head.Size, i, tree)
		must(t, err)
		proven := trail.ProvenRow{Row: all[i].body}
		for _, hash := range proof {
			proven.Proof = append(proven.Proof, hash.String())
		}
		receipt.Rows = append(receipt.Rows, proven)
	}
	receipt.Rows[0].Payload = payload
	text, err := json.Marshal(receipt)
	must(t, err)
	verifies := func(text string) bool {
		var r trail.Receipt
		if json.Unmarshal([]byte(text), &r, json.RejectUnknownMembers(true)) != nil {
			return false
		}
		head, err := trail.OpenHead([]byte(r.Head), []byte(key))
		if err == nil {
			_, err = r.Check(head)
		}
		return err == nil
	}
	if !verifies(string(text)) || verifies(strings.Replace(string(text), `"row":{`, `"row":{"hash":"approved by the board",`, 1)) {
		t.Fatal("the receipt does not verify, or does with a member added to a row")
	}
	rapid.Check(t, func(t *rapid.T) {
		// Base64 has spare bits before its padding, and the head's last newline is optional.
		forged := changed(t, string(text))
		if spelling := spareBits.ReplaceAllString; verifies(forged) && spelling(forged, "") != spelling(string(text), "") {
			t.Fatalf("this verifies: %s", forged)
		}
	})
}

var spareBits = regexp.MustCompile(`.=(\\[nrt])*`)

func TestAPartOfAChainVerifiesOnlyAsPartial(t *testing.T) {
	rows := chain(t, verdicts(6)...)
	wantBrokenAt(t, verify(t, export(rows[2:])), 1, "row 3 stands in its place")
	report, err := (&trail.Verifier{Partial: true}).Read(strings.NewReader(export(rows[2:5])))
	if err != nil || !report.OK || report.Rows != 3 {
		t.Fatalf("%+v, %v", report, err)
	}
	report, err = (&trail.Verifier{Partial: true}).Read(strings.NewReader(export(slices.Delete(rows, 3, 4)[2:])))
	if err != nil || report.OK || *report.BrokenAt != 4 || report.Rows != 1 {
		t.Fatalf("with a gap: %+v, %v", report, err)
	}
}

func TestVerifyingAgainstAHeadTakesConstantMemory(t *testing.T) {
	rows := chain(t, verdicts(10_000)...)
	head, _ := headOf(t, rows)
	text := export(rows)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	report := against(t, head, text)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !report.OK || used > 128<<10 {
		t.Errorf("%d bytes were allocated: %+v", used, report)
	}
}

func BenchmarkVerifyAgainstAHead(b *testing.B) {
	rows := chain(b, verdicts(100_000)...)
	head, _ := headOf(b, rows)
	text := export(rows)
	b.ReportAllocs()
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if report := against(b, head, text); !report.OK {
			b.Fatal(report.Problem)
		}
	}
	b.ReportMetric(float64(len(rows)*b.N)/b.Elapsed().Seconds(), "rows/s")
}
