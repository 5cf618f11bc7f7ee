package card_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/evaluate/card"
)

func changes(fields []card.Field) string {
	var list []string
	for _, f := range fields {
		if f.Was != nil {
			list = append(list, fmt.Sprintf("%s:%s>%s", f.Name, []byte(f.Was.Value), []byte(f.Value)))
		}
	}
	return strings.Join(list, " ")
}

func TestOverwrites(t *testing.T) {
	masked := `"` + action.Masked + `"`
	for _, c := range []struct{ name, target, record, parameters, want string }{
		{"only what differs", "PUT", `{"a":1,"b":2}`, `{"a":1,"b":3,"c":4}`, "b:2>3"},
		{"a text is not a number", "PUT", `{"a":1}`, `{"a":"1"}`, `a:1>"1"`},
		{"an escape is no change", "PUT", `{"a":"\u0041"}`, `{"a":"A"}`, ""},
		{"one level down", "PUT", `{"to":{"a":1}}`, `{"a":2}`, "to.a:1>2"},
		{"the top level first", "PUT", `{"a":0,"to":{"a":1}}`, `{"a":2}`, "a:0>2"},
		{"no guess among several", "PUT", `{"x":{"a":1},"y":{"a":1},"z":{"a":1}}`, `{"a":2}`, ""},
		{"the record's id is not an inner one", "PUT", `{"customer":{"id":"C"}}`, `{"id":"A"}`, ""},
		{"masked values may differ", "PUT", `{"pin":` + masked + `}`, `{"pin":` + masked + `}`, "pin:" + masked + ">" + masked},
		{"a deletion", "DELETE", `{"a":1}`, `{"a":2}`, ""},
		{"an MCP tool named like one", "mcp DELETE", `{"a":1}`, `{"a":2}`, "a:1>2"},
	} {
		in := card.Input{
			Target: c.target + " /orders", Record: jsontext.Value(c.record), Parameters: jsontext.Value(c.parameters), Masked: true,
			Risks: []action.Risk{action.Destructive}, Changes: []action.Record{{ID: "A"}},
		}
		if got := changes(card.Build(in).Overwrites); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
		if in.Risks = []action.Risk{action.Write}; card.Build(in).Overwrites != nil {
			t.Errorf("%s: an action that is not destructive overwrites something", c.name)
		}
	}
}

func TestWarnings(t *testing.T) {
	denied := []action.Match{{Rule: "deny.scope", Effect: action.Deny}}
	for _, c := range []struct {
		in   card.Input
		want []string
	}{
		{card.Input{State: action.Held, Quorum: 2, Approvers: 2}, nil},
		{card.Input{State: action.Failed, Attempts: 1}, nil},
		{card.Input{State: action.Held, Target: "PUT /a", Record: []byte(`{"id":1,"body":1,"owner":1,"price":1}`), Parameters: []byte(`{"body":2}`)}, []string{"lost: owner, price."}},
		{card.Input{State: action.Held, Target: "PUT /a", Record: []byte(`{"body":1}`), Parameters: []byte(`{"item":{"body":2}}`)}, nil},
		{card.Input{State: action.Held, Target: "PATCH /a", Record: []byte(`{"owner":1}`), Parameters: []byte(`{"body":2}`)}, nil},
		{card.Input{State: action.Denied, Matched: denied}, nil},
		{card.Input{State: action.Unknown, MayHaveRun: true}, []string{"may or may not"}},
		{card.Input{State: action.Failed, MayHaveRun: true}, []string{"Some or all"}},
		{card.Input{State: action.Held, Attempts: 1}, []string{"did not happen. Someone asked"}},
		{card.Input{State: action.Held, Attempts: 1, MayHaveRun: true}, []string{"twice. Someone asked"}},
		{card.Input{State: action.Held, Matched: denied}, []string{"while deny.scope denies it"}},
		{card.Input{State: action.Held, Quorum: 2, Approvers: 1, Unapprovable: true}, []string{"Nobody could", "Too few"}},
		{card.Input{ConnectorChanged: "its URL", SessionShared: true, SessionLost: "idle", SessionUsed: true}, []string{"its URL", "share one", "(idle)", "again since"}},
	} {
		got := card.Build(c.in).Warnings
		matches := len(got) == len(c.want)
		for i := 0; matches && i < len(got); i++ {
			matches = strings.Contains(got[i].String(), c.want[i])
		}
		if !matches {
			t.Errorf("%+v: got %q, want %q", c.in, got, c.want)
		}
	}
}

func TestAnEditsFieldsGiveBothVersionsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	object := func(members map[string]jsontext.Value) jsontext.Value {
		value, err := action.Object(members)
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	generate := func() jsontext.Value {
		members := map[string]jsontext.Value{}
		for range random.IntN(6) {
			members[fmt.Sprint("k", random.IntN(5))] = jsontext.Value([]string{`1`, `1.0`, `"1"`, `null`, `{"a":[]}`}[random.IntN(5)])
		}
		return object(members)
	}
	for range 500 {
		in := card.Input{Original: generate(), Parameters: generate()}
		before, after := map[string]jsontext.Value{}, map[string]jsontext.Value{}
		for _, f := range card.Build(in).Parameters {
			was := f.Value
			if f.Was != nil {
				if was = f.Was.Value; string(was) == string(f.Value) {
					t.Fatalf("%s to %s: %s is marked as changed", in.Original, in.Parameters, f.Name)
				}
			}
			if was != nil {
				before[f.Name] = was
			}
			if f.Value != nil {
				after[f.Name] = f.Value
			}
		}
		if string(object(before)) != string(in.Original) || string(object(after)) != string(in.Parameters) {
			t.Fatalf("%s to %s is shown as %s to %s", in.Original, in.Parameters, object(before), object(after))
		}
	}
}
