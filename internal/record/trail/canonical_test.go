package trail

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func seedRow(f *testing.F) (body, line []byte) {
	body, hash, err := Row{Seq: 1, Prev: Genesis, At: "2026-07-15T14:00:00.000Z", Workspace: "acme", Event: "verdict", Actor: "agent:a",
		Matched: []string{"a", "é\n"}, Shadow: true, Details: map[string]string{"a": "\"", "b": ""}}.Seal()
	if err != nil {
		f.Fatal(err)
	}
	return body, Line(body, hash)
}

// The reference drops the hash from a map of the members.
func FuzzAParsedRowIsItsCanonicalFormWithoutTheHash(f *testing.F) {
	body, line := seedRow(f)
	f.Add(body)
	f.Add(line)
	for _, text := range []string{
		`{"a":{"b":"c"},"prev":"x","seq":999999999999999}`, `{ "hash" : "x" , "seq":1}`, `{"hash":"x"}`, `{"a":"{","h\u0061sh":[{}] ,"b":2}`,
		`{"a":{"hash":"x","seq":2},"pr\u0065v":"\u0078"}`, `{"hash":"x",}`, `{"hash":"x"}{}`, `{"hash":"x","hash":"x"}`, `{"a":[1}`, `{"a":1`,
		`{"b":1,"a":1}`, `{"a":[{"b":1,"a":1}]}`, `{"a":{"b":1,"b":1}}`, `{"a":-0}`, `{"a":"\/"}`, `{"a" :1}`, `{"a": 1}`, `{"\uffff":1,"😀":1}`, "{\"\uffff\":1,\"😀\":1}",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var row parsedRow
		var members map[string]jsontext.Value
		err, invalid := row.parse(text), json.Unmarshal(text, &members)
		if err != nil {
			if invalid == nil && members != nil && !strings.Contains(err.Error(), "integers") {
				t.Errorf("%q is refused: %v", text, err)
			}
			return
		}
		var prev string
		_ = json.Unmarshal(members["prev"], &prev)
		seq, _ := strconv.ParseInt(string(members["seq"]), 10, 64)
		delete(members, "hash")
		want, _ := json.Marshal(members)
		if invalid != nil || (*jsontext.Value)(&want).Canonicalize() != nil || !bytes.Equal(row.body, want) || row.seq != seq || string(row.prev) != prev {
			t.Errorf("%q gives %s, seq %d, prev %q; want %s, %v", text, row.body, row.seq, row.prev, want, invalid)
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
		var row parsedRow
		if err := row.parse(first); report.Rows != 1 || err == nil && !bytes.Equal(row.body, body) && !bytes.Contains(row.body, []byte("payload_body")) {
			t.Errorf("%q verifies: %+v", export, report)
		}
	})
}
