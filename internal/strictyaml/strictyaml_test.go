package strictyaml_test

import (
	"testing"

	"github.com/countersign-gate/countersign/internal/strictyaml"
)

func asJSON(t *testing.T, text string) (json string, documents []*strictyaml.Node) {
	t.Helper()
	var r strictyaml.Reader
	documents = r.Parse("f", r.Decode("f", []byte(text)))
	for _, document := range documents {
		json += string(r.JSON(document))
	}
	if err := r.Err(); err != nil {
		t.Errorf("%q: %v", text, err)
	}
	return json, documents
}

func TestValuesAreReadFromTheirSourceAndWrittenBack(t *testing.T) {
	for text, want := range map[string]string{
		"a: [1.50, 18446744073709551617, -1e3, '010', no, True, null]": `{"a":[1.50,18446744073709551617,-1e3,"010","no",true,null]}`,
		"{a: [[role:admin], 09:00], b: http://x:1/y}":                  `{"a":[["role:admin"],"09:00"],"b":"http://x:1/y"}`,
		`{"a":1,"b":{"c":"d:e\n\u00e9"}}`:                              `{"a":1,"b":{"c":"d:e\né"}}`,
		"%YAML 1.2\n---\n---\n# none\n---\na: 1\n...\n--- {b: 2}":      `{"a":1}{"b":2}`,
		"a: | # note\n  x:y\tz\n\n  w\nb: >-\n  one\n  two\n":          `{"a":"x:y\tz\n\nw\n","b":"one two"}`,
		"a: p.l[0] == 'x' &&\n  q\t# why\nb:\tc":                       `{"a":"p.l[0] == 'x' && q","b":"c"}`,
		"a: &x {k: 1, m: 2}\nb: {<<: *x, k: 3}":                        `{"a":{"k":1,"m":2},"b":{"k":3,"m":2}}`,
		"a: ['it''s', \"\\\\ \\\" \\a\", {}, [], '', '*']":             `{"a":["it's","\\ \" \u0007",{},[],"","*"]}`,
	} {
		got, documents := asJSON(t, text)
		if again, _ := asJSON(t, strictyaml.Write(documents)); got != want || again != want {
			t.Errorf("%q\n  got %s\nagain %s\n want %s", text, got, again, want)
		}
	}
}
