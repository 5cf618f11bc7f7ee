package mcpconn_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/execute/internal/mcpconn"
)

func TestAPinIsComparedByMeaning(t *testing.T) {
	const schema = `{"type":"object","required":["path"],"properties":{"path":{"type":"string","description":"Where."},` +
		`"mode":{"enum":["a","b"]},"title":{"type":"array","items":{"type":"number","maximum":10}}}}`
	const same = ""
	edit := func(change string) jsontext.Value {
		old, with, _ := strings.Cut(change, " => ")
		if !strings.Contains(schema, old) {
			t.Fatalf("%s is not in the schema", old)
		}
		return jsontext.Value(strings.Replace(schema, old, with, 1))
	}
	for _, c := range []struct {
		name, pinned, live string
		want               bool
	}{
		{"unchanged", same, same, true},
		{"no pin", schema + ` => {"type":"object"}`, same, true},
		{"reworded", same, `Where. => Elsewhere.`, true},
		{"reordered", same, `["a","b"] => ["b","a"]`, true},
		{"an operator's pattern", `"string" => "string","pattern":"^/srv/"`, same, true},
		{"an operator's lower limit", `"number","maximum":10 => "integer","maximum":5`, same, true},
		{"an operator's one choice", `"enum":["a","b"] => "const":"a"`, same, true},
		{"an operator's requirement", `["path"] => ["mode","path"]`, same, true},
		{"a new parameter that cannot be sent", `"required" => "additionalProperties":false,"required"`, `"mode" => "force":{},"mode"`, true},
		{"a new parameter", same, `"mode" => "force":{},"mode"`, false},
		{"a renamed parameter", same, `"title" => "titles"`, false},
		{"no parameters left", same, schema + ` => {"type":"object"}`, false},
		{"newly required", same, `["path"] => ["mode","path"]`, false},
		{"another type", same, `"number" => "string"`, false},
		{"a lower limit", same, `10 => 9`, false},
		{"a choice gone", same, `["a","b"] => ["a"]`, false},
		{"no schema", same, schema + ` => null`, false},
	} {
		if got := mcpconn.Matches(edit(c.pinned), edit(c.live)); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
