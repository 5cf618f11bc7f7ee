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

	"github.com/countersign-gate/countersign/internal/execute/secret"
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
	keeper := knowing("Bearer tok/en+1", "Basic "+b64("ann:hunter22"), "Basic "+b64("sk_test_9:X"), "p&ss w%41rd", "12abcdef", "defghi34", "", " ")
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
		"-12abcdefghi34-":                             "-[redacted]-",
	} {
		if got := keeper.Scrub(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

var anySecret = rapid.StringMatching(`[G-Z]{4}[a-z0-9"\\/%+&?>é😀 ]{3,12}[G-Z]`)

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
	keeper := knowing("s3cr/ets", "other-key", "31415926", `{"private":"abc"}`)
	for value, want := range map[string]string{
		`{ "a": "x s3cr\/ets", "n": 9007199254740993, "e": "\u00e9" }`: `{ "a": "x [redacted]", "n": 9007199254740993, "e": "\u00e9" }`,
		`{"body":"{\"k\":\"\\u00733cr\\\/ets\"}"}`:                     `{"body":"{\"k\":\"[redacted]\"}"}`,
		`{"s3cr/ets":1,"other-key":2}`:                                 `{"[redacted]":1,"[redacted] 2":2}`,
		`[{"s3cr/ets":1,"[redacted]":2},{"s3cr/ets":3}]`:               `[{"[redacted] 1":1,"[redacted]":2},{"[redacted] 1":3}]`,
		`{"pin":31415926}`:                                             `{"pin":"[redacted]"}`,
		`"s3cr/ets"`:                                                   `"[redacted]"`,
		`{"key":{"private":"abc"}}`:                                    `"{\"key\":[redacted]}"`,
		`{"cut":"s3cr/ets`:                                             `"{\"cut\":\"[redacted]"`,
	} {
		input := jsontext.Value(value)
		if got := keeper.ScrubJSON(input); string(got) != want || !got.IsValid() || string(input) != value {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}

func TestAShortValueIsNeverCutOutOfOtherText(t *testing.T) {
	keeper := knowing("1", "on", "true", "production", "5432", "pin-42", "31415926")
	const intact = `{"total":1999,"count":1,"text":"1","ok":true,"env":"production","port":5432,"5432":"at 15432","id":9314159265,"pin-42":"spin-421"}`
	for value, want := range map[string]string{
		intact:                          intact,
		`{"pin":"pin-42","total":1999}`: `{"pin":"[redacted]","total":1999}`,
		`["\u0070in-42"]`:               `["[redacted]"]`,
	} {
		if got := keeper.ScrubJSON(jsontext.Value(value)); string(got) != want {
			t.Errorf("%s: got %s", value, got)
		}
	}
}

func TestThePartsOfASecretAreScrubbed(t *testing.T) {
	keeper := knowing("postgres://postgres:p%40ss-word@db.example/shop", "https://hooks.example/services/x7f3k9q2/orders?sig=a1b2c3d4e5&format=json",
		"--api-key=opaque-value", "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIGRvIG5vdCB1c2U\n-----END PRIVATE KEY-----")
	for text, want := range map[string]string{
		"postgres at db.example refused p@ss-word":      "postgres at db.example refused [redacted]",
		"Cannot GET /services/x7f3k9q2/orders":          "Cannot GET /services/[redacted]/orders",
		"bad a1b2c3d4e5, format=json":                   "bad [redacted], format=json",
		"bad key opaque-value":                          "bad key [redacted]",
		"2: MC4CAQAwBQYDK2VwBCIEIGRvIG5vdCB1c2U":        "2: [redacted]",
		"css_" + strings.Repeat("A7", 13) + " css_grid": "[redacted] css_grid",
		`csk\u005f` + strings.Repeat("Z", 26):           "[redacted]",
	} {
		if got := keeper.Scrub(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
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
