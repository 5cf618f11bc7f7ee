package action_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func TestDestinationsHaveOneNormalForm(t *testing.T) {
	for text, want := range map[string]string{
		"Ann <A@X.example>":                         "[a@x.example]",
		`"Doe, Ann" <a@x.example>; b@y.example,`:    "[a@x.example b@y.example]",
		`"a@x.example" <b@y.example>`:               "[b@y.example]",
		"a@Bücher.example":                          "[a@xn--bcher-kva.example]",
		"https://Docs.X.example.:8443/a?b=1,2 3":    "[docs.x.example]",
		"https://x.example@y.example/":              "[y.example]",
		"https://x.example/, https://y.example/":    "[x.example y.example]",
		"https://x.example/;b@y.example":            "[x.example b@y.example]",
		"https://x.example,a;@y.example/":           "[x.example y.example]",
		"https://[2001:DB8:0::1]/":                  "[2001:db8::1]",
		"#Support, @ann, b@y.example, C01 channel ": "[#Support @ann b@y.example C01 channel]",
		"=?windows-1252?q?Ren=E9?= <R@x.example>":   "[r@x.example]",
		" ": "[]",
	} {
		if got, err := action.ParseDestinations(text); fmt.Sprint(got) != want || err != nil {
			t.Errorf("%s: got %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestAnAddressKeepsItsCaseAndItsName(t *testing.T) {
	got, err := action.ParseAddresses("=?windows-1252?q?Ren=E9_=80?= <Reply+AbC9@X.example>")
	if want := (action.Mailbox{Name: "René €", Address: "Reply+AbC9@x.example", Normal: "reply+abc9@x.example"}); err != nil || *got[0] != want {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnAmbiguousDestinationIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"a@x.example\r\nBcc: b@y.example":       "control character",
		"=?utf-8?q?a=0D=0Ab?= <a@x.example>":    "control character",
		"a@x.example b@y.example":               "not a mail address",
		"a@x.example@y.example":                 "not a mail address",
		`"a@y.example"@x.example`:               "unusual part",
		"a%y.example@x.example":                 "unusual part",
		"\u212aim@x.example":                    "unusual part",
		`https://x.example\@y.example/`:         "not a URL",
		"file:///a":                             "not a host name",
		"https://x..example/":                   "not a host name",
		strings.Repeat("a", 250) + "@x.example": "longer",
	} {
		_, err := action.ParseDestinations(text)
		wantError(t, text, err, want)
	}
	for _, text := range []string{"#support", "https://x.example", "Doe, Ann <a@x.example>"} {
		_, err := action.ParseAddresses(text)
		wantError(t, text, err, "not a mail address")
	}
}

func TestPatternsCompareWholeLabels(t *testing.T) {
	for _, c := range []struct {
		pattern, destination string
		want                 bool
	}{
		{"X.example", "Ann <A@x.EXAMPLE>", true},
		{"x.example", "https://x.example/a", true},
		{"x.example", "a@notx.example", false},
		{"x.example", "a@x.example.y.example", false},
		{"x.example", "a@sub.x.example", false},
		{"*.x.example", "a@deep.sub.x.example", true},
		{"*.x.example", "a@x.example", false},
		{"*.x.example", "a@notx.example", false},
		{"*.x.example", "y.example/.x.example", false},
		{"A@x.example", "a@X.example", true},
		{"a@x.example", "b@x.example", false},
		{"a@x.example", "https://x.example", false},
		{"#support", "#support", true},
		{"#support", "#Support", false},
		{"C012AB", "C012AB", true},
		{"*", "#anything", true},
	} {
		pattern, err := action.ParsePattern(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		destinations, err := action.ParseDestinations(c.destination)
		if err != nil {
			t.Fatal(err)
		}
		if got := (action.Patterns{{}, pattern}).Match(destinations[0]); got != c.want {
			t.Errorf("%s on %s: got %t", c.pattern, c.destination, got)
		}
	}
	for text, want := range map[string]string{
		"": "empty", "*@x.example": "not a pattern", "@x.example": "not a pattern", "x.*": "not a pattern",
		"https://x.example": "host alone", "x.example, y.example": "own list item",
	} {
		_, err := action.ParsePattern(text)
		wantError(t, text, err, want)
	}
}

func FuzzDestinations(f *testing.F) {
	for _, seed := range []string{`"Doe, Ann" <A@x.example>; b@y.example`, "https://a@Bücher.example:1/x, b@y.example", "#a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		destinations, _ := action.ParseDestinations(text)
		for _, d := range destinations {
			if d.Normal == "" || strings.ContainsFunc(d.Normal, unicode.IsControl) {
				t.Fatalf("%q gave %q", text, d.Normal)
			}
		}
		addresses, _ := action.ParseAddresses(text)
		for _, a := range addresses {
			if strings.Count(a.Address, "@") != 1 || strings.ContainsFunc(a.Name+a.Address, unicode.IsControl) {
				t.Fatalf("%q gave %#v", text, a)
			}
			if again, err := action.ParseAddresses(a.Address); err != nil || len(again) != 1 || again[0].Address != a.Address {
				t.Fatalf("%q is not normal: %v, %v", a.Address, again, err)
			}
		}
	})
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"LocalHost": true, "127.0.0.2": true, "::1": true, "::ffff:127.0.0.1": true,
		"": false, "192.0.2.1": false, "localhost.example": false, "127.0.0.1.example": false,
	} {
		if action.IsLoopback(host) != want {
			t.Errorf("%q: want %v", host, want)
		}
	}
}
