package trail_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/countersign-gate/countersign/internal/record/trail"
)

type sealed struct {
	seq  int64
	body []byte
	hash [32]byte
}

func verdictRow() trail.Row {
	return trail.Row{
		At: "2030-01-02T03:04:05.678Z", Event: "verdict", Actor: "agent:support", Workspace: "acme", Agent: "support",
		TraceID: "0193f1c2-7b7e-7cc1-9d0e-5b1f0a6c2e11", Delegation: "0193f1c2-7b7e-7cc1-9d0e-5b1f0a6c2e12",
		Action: "messaging.send", Decision: "hold", Enforced: "hold", Reason: "floor.first_message", State: "held",
		Matched: []string{"floor.first_message", "policy.external_send"}, Version: 3,
		Prev: trail.Genesis, Digest: trail.Genesis, Payload: trail.Genesis,
	}
}

func chain(t rapid.TB, rows ...trail.Row) []sealed {
	var all []sealed
	prev := trail.Genesis
	for i, row := range rows {
		row.Seq, row.Prev = int64(i+1), prev
		body, hash, err := row.Seal()
		if err != nil {
			t.Fatal(err)
		}
		all, prev = append(all, sealed{row.Seq, body, hash}), hex.EncodeToString(hash[:])
	}
	return all
}

func export(rows []sealed) string {
	var text strings.Builder
	for _, row := range rows {
		text.Write(append(trail.Line(row.body, row.hash), '\n'))
	}
	return text.String()
}

func verify(t rapid.TB, text string) trail.Report {
	report, err := trail.Verify(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func verifyStored(rows []sealed) trail.Report {
	var v trail.Verifier
	for _, row := range rows {
		v.Stored(row.seq, row.body, row.hash[:])
	}
	return v.Report()
}

func wantBrokenAt(t rapid.TB, report trail.Report, seq int, problem string) {
	t.Helper()
	if report.OK || report.BrokenAt == nil || *report.BrokenAt != int64(seq) || report.Rows != int64(seq-1) ||
		!strings.Contains(report.Problem, problem) {
		t.Fatalf("got %+v, want broken at %d with %q", report, seq, problem)
	}
}

var anyChain = rapid.Custom(func(t *rapid.T) []sealed {
	return chain(t, rapid.SliceOfN(rapid.OneOf(rapid.Just(verdictRow()), anyRow), 3, 6).Draw(t, "rows")...)
})

func TestAnIntactChainVerifiesHoweverItIsSpelled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := anyChain.Draw(t, "chain")
		respell := func(options ...jsontext.Options) (text string) {
			for _, row := range rows {
				line := jsontext.Value(trail.Line(row.body, row.hash))
				if err := line.Format(options...); err != nil {
					t.Fatal(err)
				}
				text += string(line) + "\n"
			}
			return text
		}
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(export(rows))
		for name, report := range map[string]trail.Report{
			"stored":           verifyStored(rows),
			"exported":         verify(t, export(rows)),
			"no final newline": verify(t, strings.TrimSpace(export(rows))),
			"from Windows":     verify(t, "\ufeff"+strings.ReplaceAll(export(rows), "\n", "\r\n \r\n")),
			"UTF-16":           verify(t, wide),
			"reordered":        verify(t, respell(jsontext.ReorderRawObjects(true), jsontext.SpaceAfterColon(true))),
			"escaped":          verify(t, respell(jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))),
			"indented":         verify(t, respell(jsontext.WithIndent("  "))),
		} {
			if report != (trail.Report{OK: true, Rows: int64(len(rows))}) {
				t.Fatalf("%s: %+v", name, report)
			}
		}
	})
}

func TestTamperingIsCaughtAtItsRow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := anyChain.Draw(t, "chain")
		i := rapid.IntRange(0, len(rows)-2).Draw(t, "i")
		j := rapid.IntRange(i+1, len(rows)-1).Draw(t, "j")
		caught := func(tampered []sealed, index int) {
			t.Helper()
			wantBrokenAt(t, verifyStored(tampered), index+1, "")
			wantBrokenAt(t, verify(t, export(tampered)), index+1, "")
		}
		with := func(index int, row sealed) []sealed { return slices.Replace(slices.Clone(rows), index, index+1, row) }

		caught(slices.Delete(slices.Clone(rows), i, i+1), i)
		caught(slices.Insert(slices.Clone(rows), i, rows[j]), i)
		caught(slices.Insert(slices.Clone(rows), j+1, rows[j]), j+1)
		caught(slices.Replace(with(i, rows[j]), j, j+1, rows[i]), i)

		edited := sealed{rows[j].seq, bytes.Clone(rows[j].body), rows[j].hash}
		edited.body[rapid.IntRange(0, len(edited.body)-1).Draw(t, "byte")] ^= rapid.ByteRange(1, 255).Draw(t, "flip")
		if respelled := jsontext.Value(bytes.Clone(edited.body)); respelled.Canonicalize() != nil || !bytes.Equal(respelled, rows[j].body) {
			caught(with(j, edited), j)
		}

		// A row that is sealed afresh is sound in itself; the next one gives it away.
		forged := append([]byte(`{"a":1,`), rows[i].body[1:]...)
		caught(with(i, sealed{rows[i].seq, forged, sha256.Sum256(forged)}), i+1)
	})
}

// firstRow spells a row with extra members, under the hash of those very bytes.
func firstRow(members string) []sealed {
	body := []byte(`{` + members + `,"prev":"` + trail.Genesis + `","seq":1}`)
	return []sealed{{1, body, sha256.Sum256(body)}}
}

func TestMembersAreCheckedEvenUnderAMatchingHash(t *testing.T) {
	for members, problem := range map[string]string{
		`"a":{"b":[null,false,{},-9007199254740992]}`: "",
		`"a":{"hash":"x","seq":"7"}`:                  "",
		`"a":1,"a":1`:                                 "twice",
		`"a":{"b":"","b":""}`:                         "twice",
		`"a":1.5`:                                     "integers",
		`"a":1.0`:                                     "integers",
		`"a":1e3`:                                     "integers",
		`"a":[9007199254740993]`:                      "integers",
		`"a":9007199254740993`:                        "integers",
		`"a":01`:                                      "JSON",
		`"a":"\ud800"`:                                "JSON",
		"\"a\":\"\xff\"":                              "JSON",
		`"b":1,"a":1`:                                 "row 1",
		`"a":"\/"`:                                    "row 1",
		`"hash":"x"`:                                  "row 1",
	} {
		t.Run(members, func(t *testing.T) {
			for _, report := range []trail.Report{verifyStored(firstRow(members)), verify(t, export(firstRow(members)))} {
				if problem != "" {
					wantBrokenAt(t, report, 1, problem)
				} else if !report.OK {
					t.Error(report.Problem)
				}
			}
		})
	}
}

func TestTheFastPathAgreesWithTheSlowOne(t *testing.T) {
	name := rapid.SampledFrom([]string{`"a"`, `"b"`, `""`, `"\u0061"`, `"é"`, `"hash"`, `"prev"`})
	value := rapid.SampledFrom([]string{
		`1`, `0`, `-0`, `00`, `1.0`, `true`, `tru`, `""`, `"\n"`, `"\u000a"`, `"\x"`, "\"\t\"", `"\"`, `[]`, `["a",]`, `["a","b"]`,
		`{}`, `{"a":"","b":""}`, `{"b":"","a":""}`, ``, `999999999999999`, `99999999999999999`,
	})
	member := rapid.Custom(func(t *rapid.T) string { return name.Draw(t, "name") + ":" + value.Draw(t, "value") })
	rapid.Check(t, func(t *rapid.T) {
		for _, members := range rapid.SliceOfN(rapid.SliceOfN(member, 1, 2), 20, 20).Draw(t, "rows") {
			line := export(firstRow(strings.Join(members, ",")))
			if fast, slow := verify(t, line), verify(t, "{ "+line[1:]); fast.OK != slow.OK {
				t.Fatalf("%s is %+v, but %+v with a space", line, fast, slow)
			}
		}
	})
}

func TestDamagedExports(t *testing.T) {
	rows := chain(t, verdictRow(), verdictRow())
	first, second := export(rows[:1]), export(rows[1:])
	for name, c := range map[string]struct {
		text    string
		at      int
		problem string
	}{
		"empty":           {"", 1, "no rows"},
		"blank":           {"\ufeff\r\n\n", 1, "no rows"},
		"head cut off":    {second, 1, "row 2 stands in its place"},
		"cut in mid-line": {first + second[:50], 2, "not valid JSON"},
		"cut in mid-row":  {first + "{\n\"a\": 1,\n", 2, "not valid JSON"},
		"not an object":   {first + "null\n", 2, "not a JSON object"},
		"two on a line":   {strings.TrimSpace(first) + second, 1, "not one JSON object"},
		"no hash":         {first + string(rows[1].body), 2, "no hash"},
		"brace lost":      {first + string(trail.Line(append(bytes.Clone(rows[1].body[:len(rows[1].body)-1]), ' '), rows[1].hash)), 2, "not valid JSON"},
		"member added":    {first + `{"approved":true,` + second[1:], 2, "does not match"},
		"endless line":    {first + strings.Repeat("x", 17<<20), 2, "row 2"},
	} {
		t.Run(name, func(t *testing.T) { wantBrokenAt(t, verify(t, c.text), c.at, c.problem) })
	}
}

func TestAChainStartsAtGenesisAndUnderItsOwnSeq(t *testing.T) {
	body, hash, err := trail.Row{Seq: 1, Prev: strings.Repeat("1", 64)}.Seal()
	if err != nil {
		t.Fatal(err)
	}
	wantBrokenAt(t, verifyStored([]sealed{{1, body, hash}}), 1, "zeros")

	rows := chain(t, verdictRow(), verdictRow())
	var v trail.Verifier
	if v.Stored(2, rows[0].body, rows[0].hash[:]) || v.Stored(1, rows[0].body, rows[0].hash[:]) || v.Exported(nil) {
		t.Error("a broken chain went on")
	}
	wantBrokenAt(t, v.Report(), 1, "stored as row 2")
}

func TestAnUnreadableExportIsAnErrorNotABrokenChain(t *testing.T) {
	text := export(chain(t, verdictRow(), verdictRow()))
	lost := errors.New("connection lost")
	if _, err := trail.Verify(io.MultiReader(strings.NewReader(text[:len(text)-9]), iotest.ErrReader(lost))); !errors.Is(err, lost) {
		t.Errorf("got %v", err)
	}
}

func TestReportOnTheWire(t *testing.T) {
	got, err := json.Marshal(verifyStored(chain(t, verdictRow())))
	if err != nil || string(got) != `{"ok":true,"rows":1,"broken_at":null}` {
		t.Errorf("%s, %v", got, err)
	}
}

func TestOwnLinesVerifyWithoutAllocating(t *testing.T) {
	const runs = 50
	lines := bytes.Split([]byte(export(chain(t, slices.Repeat([]trail.Row{verdictRow()}, runs+1)...))), []byte("\n"))
	var v trail.Verifier
	allocations := testing.AllocsPerRun(runs, func() {
		v.Exported(lines[0])
		lines = lines[1:]
	})
	if report := v.Report(); allocations != 0 || report.Rows != runs+1 {
		t.Errorf("%v allocations a row; %+v", allocations, report)
	}
}

func BenchmarkVerify(b *testing.B) {
	const rows = 10_000
	text := export(chain(b, slices.Repeat([]trail.Row{verdictRow()}, rows)...))
	for _, c := range [][2]string{{"as exported", text}, {"respaced", strings.ReplaceAll(text, `":`, `": `)}} {
		b.Run(c[0], func(b *testing.B) {
			b.SetBytes(int64(len(c[1])))
			for b.Loop() {
				if report := verify(b, c[1]); !report.OK {
					b.Fatal(report.Problem)
				}
			}
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
