package compat_test

import (
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

func TestYAMLMeansWhatItDidInTheFirstRelease(t *testing.T) {
	for text, want := range map[string]string{
		`{if: params.?note.orValue("") == "x"}`:               `{"if":"params.?note.orValue(\"\") == \"x\""}`,
		`a: [http://x/y?b=c&d=e:f, ?g, ::1]`:                  `{"a":["http://x/y?b=c&d=e:f","?g","::1"]}`,
		`a: {if: b ? 1 : 2, c: Note: d}`:                      `{"a":{"if":"b ? 1 : 2","c":"Note: d"}}`,
		`a: {b:{c:{d:[1]}}, e: "x: y, f:["}`:                  `{"a":{"b":{"c":{"d":[1]}},"e":"x: y, f:["}}`,
		`a: {env:"KEY"}`:                                      `{"a":{"env":"KEY"}}`,
		`a: ["\/ \\/ \ud83d\ude00 \u00e9\ufdd1", '\/\u00e9']`: "{\"a\":[\"/ \\\\/ 😀 é\ufdd1\",\"\\\\/\\\\u00e9\"]}",
		"a: b\u2028c\uffff # d\u2029e: f":                     "{\"a\":\"b\u2028c\uffff\"}",
		"a: &x.é {k: 1}\nb: {<<: [*x.é], c: '*x.é *000'}":     `{"a":{"k":1},"b":{"c":"*x.é *000","k":1}}`,
		"a: &x:y z":                      `{"a":"z"}`,
		"a:\n-\tb\n- \tc\nd: |\n  \te\n": `{"a":["b","c"],"d":"\te\n"}`,
		"a: |-\n  b  \nc: |\n  d  \n":    `{"a":"b","c":"d  \n"}`,
		"%YAML 1.2\n---\na: 1\n---\n%YAML 1.2\n--- b: 2\n...\n": `{"a":1}{"b":2}`,
	} {
		var r strictyaml.Reader
		got := ""
		for _, document := range r.Parse("f", r.Decode("f", []byte(text))) {
			got += string(r.JSON(document))
		}
		if got != want || r.Err() != nil {
			t.Errorf("%q: %v\n got %s\nwant %s", text, r.Err(), got, want)
		}
	}
}

func TestAStoredRuleInBracesStillDecides(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		stored := r.changeStoredFile("rules:\n",
			"rules:\n  - {name: odd, actions:[notes.create], then: deny, if: params.?text.orValue(\"\") == \"x\" ? true : false}\n")
		r.start(stored).Expect(action.Denied, "rule.odd", "notes.create", `{"text":"x"}`)
	})
}
