package secret_test

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/countersign-gate/countersign/internal/secret"
)

func knowing(values ...string) *secret.Keeper {
	keeper := keeperWith(nil)
	for _, value := range values {
		keeper.Remember(value)
	}
	return keeper
}

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestScrub(t *testing.T) {
	keeper := knowing("Bearer tok/en+1", "Basic "+b64("ann:hunter22"), "Basic "+b64("sk_test_9:X"), "p&ss w%41rd", "abcdef", "defghi", "", " ")
	for text, want := range map[string]string{
		`nothing \n 100% \u12 %4 \`:                   `nothing \n 100% \u12 %4 \`,
		"got Bearer tok/en+1.":                        "got [redacted].",
		"tok/en+1, tok/en+1":                          "[redacted], [redacted]",
		`Get "/x?k=tok%2fen%2B1&a=%20": EOF`:          `Get "/x?k=[redacted]&a=%20": EOF`,
		`\n\u0074ok\/en\u002B1\n`:                     `\n[redacted]\n`,
		"ann cannot use hunter22":                     "ann cannot use [redacted]",
		b64("ann:hunter22"):                           "[redacted]",
		"X: bad key sk_test_9":                        "X: bad key [redacted]",
		url.QueryEscape("p&ss w%41rd"):                "[redacted]",
		url.PathEscape(url.PathEscape("p&ss w%41rd")): "[redacted]",
		`p\u0026ss w%41rd`:                            "[redacted]",
		"<b>p&amp;ss w%41rd</b>":                      "<b>[redacted]</b>",
		"-abcdefghi-":                                 "-[redacted]-",
	} {
		if got := keeper.Scrub(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

var anySecret = rapid.StringMatching(`[G-Z]{4}[a-z0-9"\\/%+&?>é😀 ]{2,12}[G-Z]`)

func TestAnyLayersOfEscapesAreSeenThrough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := anySecret.Draw(t, "secret")
		text := value
		for _, asJSON := range rapid.SliceOfN(rapid.Bool(), 0, 4).Draw(t, "layers") {
			var escaped strings.Builder
			for _, r := range text {
				optional := rapid.IntRange(0, 4).Draw(t, "escape") == 4
				switch {
				case asJSON && optional:
					for _, unit := range utf16.AppendRune(nil, r) {
						fmt.Fprintf(&escaped, `\u%04X`, unit)
					}
				case asJSON && strings.ContainsRune(`"\/`, r):
					escaped.WriteString(`\` + string(r))
				case !asJSON && (optional || r == '%'):
					for _, b := range []byte(string(r)) {
						fmt.Fprintf(&escaped, "%%%02x", b)
					}
				default:
					escaped.WriteRune(r)
				}
			}
			text = escaped.String()
		}
		keeper := knowing(value)
		const want = `%20\t([redacted])\t%20`
		text = strings.Replace(want, "[redacted]", text, 1)
		if got := keeper.Scrub(text); got != want {
			t.Fatalf("%s became %s", text, got)
		}
		if got := keeper.ScrubJSON(inList(t, text)); string(got) != string(inList(t, want)) {
			t.Fatalf("%s became %s", inList(t, text), got)
		}
	})
}

func inList(t *rapid.T, text string) jsontext.Value {
	quoted, err := jsontext.AppendQuote([]byte("[1.0, "), text)
	if err != nil {
		t.Fatal(err)
	}
	return append(quoted, ']')
}

func TestASecretInsideLongerBase64(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := anySecret.Draw(t, "secret")
		around := rapid.StringMatching(`[a-z\x00]{0,5}`)
		before, after := around.Draw(t, "before"), around.Draw(t, "after")
		encoding := rapid.SampledFrom([]*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding}).Draw(t, "encoding")
		got := knowing(value).Scrub(encoding.EncodeToString([]byte(before + value + after)))
		left, right, found := strings.Cut(got, "[redacted]")
		if !found || len(left) > len(before)*4/3+1 || len(strings.TrimRight(right, "=")) > len(after)*4/3+2 {
			t.Fatal(got)
		}
	})
}

func TestScrubJSON(t *testing.T) {
	keeper := knowing("s3cr/et", "other-key", "31415926", `{"private":"abc"}`)
	for value, want := range map[string]string{
		`{ "a": "x s3cr\/et", "n": 9007199254740993, "e": "\u00e9" }`: `{ "a": "x [redacted]", "n": 9007199254740993, "e": "\u00e9" }`,
		`{"body":"{\"k\":\"\\u00733cr\\\/et\"}"}`:                     `{"body":"{\"k\":\"[redacted]\"}"}`,
		`{"s3cr/et":1,"other-key":2}`:                                 `{"[redacted]":1,"[redacted] 2":2}`,
		`[{"s3cr/et":1,"[redacted]":2},{"s3cr/et":3}]`:                `[{"[redacted] 1":1,"[redacted]":2},{"[redacted] 1":3}]`,
		`{"pin":31415926}`:                                            `{"pin":"[redacted]"}`,
		`"s3cr/et"`:                                                   `"[redacted]"`,
		`{"key":{"private":"abc"}}`:                                   `"{\"key\":[redacted]}"`,
		`{"cut":"s3cr/et`:                                             `"{\"cut\":\"[redacted]"`,
	} {
		input := jsontext.Value(value)
		if got := keeper.ScrubJSON(input); string(got) != want || !got.IsValid() || string(input) != value {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}

var cleanResult = jsontext.Value(`[` + strings.Repeat(`{"id":1042,"status":"shipped","total":19.990},`, 20) + `null]`)

func TestCleanJSONIsReturnedAsItIs(t *testing.T) {
	keeper := knowing("Bearer s3cret-token")
	for _, value := range []jsontext.Value{cleanResult, jsontext.Value(` {"a" : "\u0041%20\n"} `)} {
		if got := keeper.ScrubJSON(value); len(got) != len(value) || &got[0] != &value[0] {
			t.Errorf("%s was copied", value)
		}
	}
	if n := testing.AllocsPerRun(10, func() { keeper.ScrubJSON(cleanResult) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
	if got := keeper.ScrubJSON(nil); got != nil {
		t.Errorf("nothing became %s", got)
	}
}

func BenchmarkScrubCleanJSON(b *testing.B) {
	keeper := knowing("Bearer 4f9c1e7a2b8d4c6e9f0a", "Basic "+b64("ann:correct horse"), "mail-password")
	b.SetBytes(int64(len(cleanResult)))
	for b.Loop() {
		keeper.ScrubJSON(cleanResult)
	}
}
