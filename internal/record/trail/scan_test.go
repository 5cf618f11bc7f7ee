package trail

import (
	"bytes"
	"testing"
)

func seedRow(f *testing.F) (body, line []byte) {
	body, hash, err := Row{Seq: 1, Prev: Genesis, At: "2026-07-15T14:00:00.000Z", Workspace: "acme", Event: "verdict", Actor: "agent:a",
		Matched: []string{"a", "é\n"}, Shadow: true, Details: map[string]string{"a": "\"", "b": ""}}.Seal()
	if err != nil {
		f.Fatal(err)
	}
	return body, Line(body, hash)
}

func FuzzWhatTheScannerAcceptsIsCanonical(f *testing.F) {
	body, _ := seedRow(f)
	f.Add(body)
	f.Add([]byte(`{"a":{"b":"c"},"prev":"x","seq":999999999999999}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		quick, ok := scanCanonical(body)
		if !ok {
			return
		}
		slow, err := parseRow(body)
		if err != nil || !bytes.Equal(slow.body, body) || slow.seq != quick.seq || !bytes.Equal(slow.prev, quick.prev) {
			t.Errorf("scanned as %+v, but parsed as %+v, %v", quick, slow, err)
		}
	})
}

// No change of a few bytes finds another row with its hash.
func FuzzOnlyTheSealedRowVerifies(f *testing.F) {
	body, line := seedRow(f)
	f.Add(line)
	f.Add(append([]byte("{\n"), line[1:]...))
	f.Fuzz(func(t *testing.T, export []byte) {
		report, err := Verify(bytes.NewReader(export))
		if err != nil || !report.OK || report.Rows == 0 {
			return
		}
		first := bytes.TrimSpace(bytes.ReplaceAll(export, []byte("\ufeff"), nil))
		if row, err := parseRow(first); report.Rows != 1 || err == nil && !bytes.Equal(row.body, body) && !bytes.Contains(row.body, []byte("payload_body")) {
			t.Errorf("%q verifies: %+v", export, report)
		}
	})
}
