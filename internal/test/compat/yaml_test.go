package compat_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestYAMLMeansWhatItDidInTheFirstRelease(t *testing.T) {
	for text, want := range map[string]string{
		`{if: params.?note.orValue("") == "x"}`:                 `{"if":"params.?note.orValue(\"\") == \"x\""}`,
		`a: [http://x/y?b=c&d=e:f, ?g, ::1]`:                    `{"a":["http://x/y?b=c&d=e:f","?g","::1"]}`,
		`a: {if: b ? 1 : 2, c: d + "e: f"}`:                     `{"a":{"if":"b ? 1 : 2","c":"d + \"e: f\""}}`,
		`a: {b:{c:{d:[1]}}, e: "x: y, f:["}`:                    `{"a":{"b":{"c":{"d":[1]}},"e":"x: y, f:["}}`,
		`a: {env:"KEY"}`:                                        `{"a":{"env":"KEY"}}`,
		`a: ["\/ \\/ \ud83d\ude00 \u00e9\ufdd1", '\/\u00e9']`:   "{\"a\":[\"/ \\\\/ 😀 é\ufdd1\",\"\\\\/\\\\u00e9\"]}",
		"a: b\u2028c\uffff # d\u2029e: f":                       "{\"a\":\"b\u2028c\uffff\"}",
		"a: &x.é {k: 1}\nb: {<<: [*x.é], c: '*x.é *000'}":       `{"a":{"k":1},"b":{"c":"*x.é *000","k":1}}`,
		`a: {url::"x", X-&A: b}`:                                `{"a":{"url:":"x","X-&A":"b"}}`,
		"a: |\n \tb\n  c":                                       `{"a":"\tb\nc\n"}`,
		"a: &x:y z":                                             `{"a":"z"}`,
		"a:\n-\tb\n- \tc\nd: |\n  \te\n":                        `{"a":["b","c"],"d":"\te\n"}`,
		"a: |-\n  b  \nc: |\n  d  \n":                           `{"a":"b","c":"d  \n"}`,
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
	onFirstRelease(t, func(_ *testing.T, r upgrade) {
		stored := r.changeStoredFile("rules:\n",
			"rules:\n  - {name: odd, actions:[notes.create], then: deny, if: params.?text.orValue(\"\") == \"x\" ? true : false}\n")
		r.start(stored).Expect(action.Denied, "rule.odd", "notes.create", `{"text":"x"}`)
	})
}

func TestInvalidYAMLThatTheFirstReleaseStoredMeansTheSame(t *testing.T) {
	for text, want := range map[string]string{
		"a: ,b\n}c: }d\ne: {,f: g]}\nh: [i}]":            `{"a":",b","}c":"}d","e":{"f":"g]"},"h":["i}"]}`,
		"a: [- x, - y, z]\nb: [\n - x\n - y\n]":          `{"a":[["x"],["y"],"z"],"b":[["x","y"]]}`,
		"a:\n b:\n c\n d: 1\ne:\n-\nf\ng:\n \th":         `{"a":{"b":"c","d":1},"e":["f"],"g":"h"}`,
		"a: {\"b\nc\": 1, d\n\t: 2, e: :, f:[1]}":        `{"a":{"b c":1,"d":2,"e":":","f":[1]}}`,
		`"` + strings.Repeat(`\u0041`, 400) + `": 1`:     `{"` + strings.Repeat("A", 400) + `":1}`,
		"a: |\n     \n\n  x, ]\nb: 1\t0":                 `{"a":"\n\nx, ]\n","b":10}`,
		"a: {description: Refund an order floor: money}": `{"a":{"description":"Refund an order floor: money"}}`,
		"a: {if: b ? 1 : 2, c: Note: d}":                 `{"a":{"if":"b ? 1 : 2","c":"Note: d"}}`,
		"a: {if: b ? 1 : 2 then: deny}":                  `{"a":{"if":"b ? 1 : 2 then: deny"}}`,
		"a:\n- x\n  - y: z":                              `{"a":["x - y: z"]}`,
		"a: \ufdd1'\ufdd9\ufdda?' # \ufdd8":              "{\"a\":\"\ufdd1'\ufdd9\ufdda?'\"}",
	} {
		stored, fresh := strictyaml.Reader{Stored: true}, strictyaml.Reader{}
		got := ""
		for _, document := range stored.Parse("f", stored.Decode("f", []byte(text))) {
			got += string(stored.JSON(document))
		}
		if got != want || stored.Err() != nil {
			t.Errorf("%q: %v\n got %s\nwant %s", text, stored.Err(), got, want)
		}
		if fresh.Parse("f", fresh.Decode("f", []byte(text))); fresh.Err() == nil {
			t.Errorf("%q is accepted in a new file", text)
		}
	}
}

func TestAStoredRuleInInvalidYAMLStillDecides(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		stored := r.changeStoredFile("rules:\n", "rules:\n  - {,name: odd, actions: [notes.create], then: deny}\n")
		r.start(stored).Expect(action.Denied, "rule.odd", "notes.create", `{"text":"x"}`)
		r.Owner.Get("/v1/insights").Want(200, "workspace.unsafe", "rules section", "not valid YAML")
		r.Owner.Invite("au@acme.example", "auditor").Get("/v1/workspace/versions/1").Want(200, "{,name: odd")
		r.Owner.Apply(Edit(t, stored, "name: odd", "name: other")).Want(400, "not valid YAML")
		r.Owner.Apply(Edit(t, stored, "{,name", "{name")).Want(200)
		Lacks(t, r.Owner.Get("/v1/insights").Body, "workspace.unsafe")
	})
}

func TestAStoredFileThatDoesNotLoadCanBeReplaced(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		stored := r.changeStoredFile("rules:\n", "rules:\n  - {name: odd, actions: [notes.create], then: deny, if: 'true' }\n  - {name: hex, then: deny, if: \"'\\xyz' == ''\"}\n")
		_, err := server.Open(t.Context(), r.Config())
		Contains(t, fmt.Sprint(err), "does not load", "--apply", "version 1:")

		agent := r.start(Edit(t, stored, `\xyz`, "z"))
		agent.Expect(action.Denied, "rule.odd", "notes.create", `{"text":"x"}`)
		r.Owner.Get("/v1/workspace/versions/1").Want(200, "xyz")
		// Nothing shows that the connector is still the one that the card named.
		r.Owner.Answer(r.Refund, "approve").Want(409)
		r.Owner.Approve(r.Refund)
	})
}
