package action_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// starred spells a masked value as a star.
func starred(text string) jsontext.Value {
	return jsontext.Value(strings.ReplaceAll(text, "*", `"`+action.Masked+`"`))
}

func TestAPathMasksWhatItLeadsTo(t *testing.T) {
	const list = `{"a":[{"b":1,"c":1.50},{"c":2},{"b":3}]}`
	for _, c := range [][3]string{
		{"a.b", `{"a":{"b":{"c":1},"bb":"<é>"},"b":2}`, `{"a":{"b":*,"bb":"<é>"},"b":2}`},
		{"a.b", `{"a":{"b":1},"a.b":2}`, `{"a":{"b":*},"a.b":*}`},
		{"a.b.c", `{"a":{"b.c":1},"a.b":{"c":2}}`, `{"a":{"b.c":*},"a.b":{"c":*}}`},
		{"a.b", `{"a":"b"}`, `{"a":"b"}`},
		{"a.b", `{"a":[[{"b":1}],7]}`, `{"a":[[{"b":*}],7]}`},
		{"a.b", list, `{"a":[{"b":*,"c":1.50},{"c":2},{"b":*}]}`},
		{"a[].b", list, `{"a":[{"b":*,"c":1.50},{"c":2},{"b":*}]}`},
		{"a[*].b", list, `{"a":[{"b":*,"c":1.50},{"c":2},{"b":*}]}`},
		{"a.2.b", list, `{"a":[{"b":1,"c":1.50},{"c":2},{"b":*}]}`},
		{"a[]", `{"a":[1,2],"a[]":3}`, `{"a":[*,*],"a[]":*}`},
		{"a.*.b", `{"a":{"x":{"b":1},"y":{"c":2}}}`, `{"a":{"x":{"b":*},"y":{"c":2}}}`},
	} {
		parameters := jsontext.Value(c[1])
		mask := action.NewMask([]string{c[0]}, parameters)
		shown := mask.Parameters(parameters)
		if string(shown) != string(starred(c[2])) {
			t.Errorf("%s in %s: got %s, want %s", c[0], c[1], shown, c[2])
		}
		if back, err := mask.Unmask(shown, parameters); string(back) != c[1] {
			t.Errorf("%s in %s: unmasked to %s, %v", c[0], c[1], back, err)
		}
	}
}

func TestAMaskedValueInAListStaysWithItsItem(t *testing.T) {
	const two, twins = `{"to":[{"iban":"A","n":1},{"iban":"B","n":2}]}`, `{"to":[{"iban":"A","n":1},{"iban":"B","n":1}]}`
	for _, c := range [][3]string{
		{two, `{"to":[{"iban":*,"n":1},{"iban":*,"n":5}]}`, `{"to":[{"iban":"A","n":1},{"iban":"B","n":5}]}`},
		{two, `{"to":[{"iban":*,"n":2},{"iban":*,"n":2}]}`, `{"to":[{"iban":"A","n":2},{"iban":"B","n":2}]}`},
		{two, `{"to":[{"iban":*,"n":2}]}`, `{"to":[{"iban":"B","n":2}]}`},
		{two, `{"to":[{"iban":*,"n":2},{"iban":*,"n":1}]}`, `{"to":[{"iban":"B","n":2},{"iban":"A","n":1}]}`},
		{two, `{"to":[{"iban":"C","n":3},{"iban":*,"n":1},{"iban":*,"n":2}]}`, `{"to":[{"iban":"C","n":3},{"iban":"A","n":1},{"iban":"B","n":2}]}`},
		{twins, `{"to":[{"iban":*,"n":1},{"iban":*,"n":9}]}`, `{"to":[{"iban":"A","n":1},{"iban":"B","n":9}]}`},
		{two, `{"to":[{"iban":*,"n":5}]}`, ""},
		{two, `{"to":[{"iban":*,"n":1},{"iban":*,"n":2},{"iban":*,"n":3}]}`, ""},
		{two, `{"to":{"iban":*,"n":1}}`, ""},
		{twins, `{"to":[{"iban":*,"n":1}]}`, ""},
		{`{"to":[{"iban":"A","n":1,"who":"ann"},{"iban":"B","n":2,"who":"bo"}]}`, `{"to":[{"iban":*,"n":7,"who":"bo"},{"iban":*,"n":8,"who":"ann"}]}`, ""},
		{two, `{"to":[{"iban":*,"n":7},{"iban":*,"n":8}]}`, `{"to":[{"iban":"A","n":7},{"iban":"B","n":8}]}`},
	} {
		original := jsontext.Value(c[0])
		got, err := action.NewMask([]string{"to.iban"}, original).Unmask(starred(c[1]), original)
		if string(got) != c[2] || (err != nil) != (c[2] == "") {
			t.Errorf("%s edited to %s: got %s, %v, want %s", c[0], c[1], got, err, c[2])
		}
	}
}
