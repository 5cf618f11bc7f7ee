package trail_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/countersign-gate/countersign/internal/record/trail"
)

func TestMain(m *testing.M) {
	// A default: -rapid.seed on the command line still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// anyText leans on the characters that encoders escape, or sort, in different ways.
var anyText = rapid.OneOf(
	rapid.StringMatching(`[a-z.]{0,8}`),
	rapid.StringOfN(rapid.RuneFrom([]rune("a \x00\x1f\x7f\n\"\\/<&{}\u2028\ue000\uffff\U0001F600")), 0, 4, -1),
	rapid.String(),
)

// anyRow fills the fields by reflection, so that one added later is covered too.
var anyRow = rapid.Custom(func(t *rapid.T) trail.Row {
	var row trail.Row
	for field, value := range reflect.ValueOf(&row).Elem().Fields() {
		switch target := value.Addr().Interface().(type) {
		case *string:
			*target = anyText.Draw(t, field.Name)
		case *bool:
			*target = rapid.Bool().Draw(t, field.Name)
		case *int, *int64:
			value.SetInt(rapid.Int64Range(-1<<31, 1<<31-1).Draw(t, field.Name))
		case *[]string:
			*target = rapid.SliceOfN(anyText, 0, 3).Draw(t, field.Name)
		case *map[string]string:
			*target = rapid.MapOfN(anyText, anyText, 0, 6).Draw(t, field.Name)
		default:
			t.Fatalf("no generator for %s", field.Name)
		}
	}
	return row
})

func TestSealWritesTheCanonicalForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		row := anyRow.Draw(t, "row")
		body, hash, err := row.Seal()
		if err != nil {
			t.Fatal(err)
		}
		plain, err := json.Marshal(row)
		if err != nil {
			t.Fatal(err)
		}
		want := jsontext.Value(plain)
		if err := want.Canonicalize(); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(body, want) || hash != sha256.Sum256(want) {
			t.Fatalf("sealed %s\nwant   %s", body, want)
		}
	})
}

func TestSealedBytesAreStable(t *testing.T) {
	const start = `{"actor":"","at":"","event":"","prev":"","seq":0`
	for want, row := range map[string]trail.Row{
		start + `}`: {},
		start + ",\"subject\":\"<\\u0000\ufffd\"}": {Subject: "<\x00\xff"},
		"{\"actor\":\"\",\"at\":\"\",\"details\":{\"\U0001F600\":\"\",\"\uffff\":\"\"},\"event\":\"\",\"prev\":\"\",\"seq\":0}": {
			Details: map[string]string{"\uffff": "", "\U0001F600": ""},
		},
	} {
		body, hash, err := row.Seal()
		if err != nil || string(body) != want {
			t.Fatalf("sealed %s, %v; want %s", body, err, want)
		}
		wantLine := want[:len(want)-1] + `,"hash":"` + hex.EncodeToString(hash[:]) + `"}`
		if line := trail.Line(body, hash); string(line) != wantLine || string(body) != want {
			t.Errorf("line %s from body %s", line, body)
		}
	}
}

func TestSealRefusesWhatWouldNotVerify(t *testing.T) {
	for want, row := range map[string]trail.Row{
		"2^53": {Seq: 1<<53 + 1},
		"MiB":  {Subject: strings.Repeat("x", 16<<20)},
	} {
		if _, _, err := row.Seal(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestTimeIsUTCWithMilliseconds(t *testing.T) {
	at := time.Date(2030, 1, 2, 4, 4, 5, 100_999_999, time.FixedZone("", 3600))
	if got := trail.Time(at); got != "2030-01-02T03:04:05.100Z" {
		t.Error(got)
	}
}

func BenchmarkSeal(b *testing.B) {
	row := verdictRow()
	for b.Loop() {
		if _, _, err := row.Seal(); err != nil {
			b.Fatal(err)
		}
	}
}
