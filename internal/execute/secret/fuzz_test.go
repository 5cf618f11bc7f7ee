package secret_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

const fuzzedSecret = `sk/live+9f8e"7d6c`

func FuzzScrub(f *testing.F) {
	f.Add(`{"a%5C":"\\u0073`, `%25",`+`"b":1}`, uint8(6))
	f.Add(`["`, `"]`, uint8(1))
	keeper := knowing(fuzzedSecret, "hunt3r")
	f.Fuzz(func(t *testing.T, before, after string, layers uint8) {
		hidden := fuzzedSecret
		for ; layers&31 > 1; layers = layers & 31 >> 1 {
			if quoted, _ := jsontext.AppendQuote(nil, hidden); layers&1 == 0 {
				hidden = string(quoted[1 : len(quoted)-1])
			} else {
				hidden = url.QueryEscape(hidden)
			}
		}
		text := before + " " + hidden + " " + after
		if got := keeper.Scrub(text); strings.Contains(got, hidden) || !strings.Contains(got, "[redacted]") {
			t.Fatalf("%q became %q", text, got)
		}
		if got := keeper.ScrubJSON(jsontext.Value(text)); strings.Contains(string(got), hidden) || !got.IsValid() {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func TestALongTextWithEveryLayerOfEscapesIsScrubbedInBoundedWork(t *testing.T) {
	keeper, padding := knowing(fuzzedSecret), strings.Repeat("x", 300<<10)
	layered := strings.Repeat(`\`, 256) + "%" + strings.Repeat("25", 8) + padding
	var got string
	if copies := testing.AllocsPerRun(1, func() { got = keeper.Scrub(layered + fuzzedSecret) }); copies > 1000 {
		t.Errorf("%.0f allocations", copies)
	}
	if got != layered+"[redacted]" {
		t.Errorf("got %.50s, of %d bytes", got, len(got))
	}
}
