package importer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/config/importer"
)

// repeat writes the text so many times, with its number for each § and the next for each ¶.
func repeat(count int, text string) string {
	var out strings.Builder
	for i := range count {
		out.WriteString(strings.ReplaceAll(strings.ReplaceAll(text, "§", fmt.Sprint(i)), "¶", fmt.Sprint(i+1)))
	}
	return out.String()
}

func TestAShortDocumentCannotStandForAVastImport(t *testing.T) {
	const head = "openapi: 3.1.0\nservers: [{url: 'https://x.example'}]\n"
	post := func(schema string) string {
		return "paths: {/x: {post: {requestBody: {content: {application/json: {schema: " + schema + "}}}}}}\n"
	}
	for name, c := range map[string][2]string{
		"aliases":      {head + "x0: &a0 " + strings.Repeat("a", 100_000) + "\n" + repeat(30, "x¶: &a¶ [*a§, *a§]\n"), "with its aliases expanded"},
		"variables":    {"openapi: 3.1.0\nservers: [{url: '{v0}', variables: {" + repeat(60, "v§: {default: '{v¶}{v¶}'}, ") + "}}]\n", "limit of 8192 bytes"},
		"a fan":        {head + post("{$ref: '#/d/d0'}") + "d: {" + repeat(30, "d§: {allOf: [{$ref: '#/d/d¶'}, {$ref: '#/d/d¶'}]}, ") + "d30: {}}", "circle"},
		"many members": {head + post("{properties: {"+repeat(70_000, "p§: {}, ")+"}}"), "more than the limit of"},
		"deep JSON":    {strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "1000 levels"},
		"a deep value": {head + post("{x-a: "+strings.Repeat("[", 900)+strings.Repeat("]", 900)+"}"), "deeper than 90 levels"},
	} {
		f := folder{}
		result, err := f.openAPI(c[0])
		if err == nil {
			f.keep(result)
		}
		if got := fmt.Sprint(err, f); !strings.Contains(got, c[1]) {
			t.Errorf("%s: got %.500s", name, got)
		}
	}
}

func TestAnOperationIsImportedExactlyWhateverElseTheDocumentHolds(t *testing.T) {
	const schema = "properties: {z: {maximum: 9007199254740993, multipleOf: 0.10}, a: {}}"
	for name, c := range map[string][2]string{
		"a broken path":      {"{$ref: '#/nothing'}", ""},
		"a broken reply":     {"{get: {responses: {'200': {$ref: '#/nothing'}}}}", ""},
		"a circle":           {"{get: {parameters: [{$ref: '#/d/a'}]}}", "a: {$ref: '#/d/b'}, b: {$ref: '#/d/a'}"},
		"a fan of callbacks": {"{post: {callbacks: {a: {$ref: '#/d/c0'}}}}", repeat(30, "c§: {x: {post: {callbacks: {a: {$ref: '#/d/c¶'}, b: {$ref: '#/d/c¶'}}}}}, ")},
	} {
		f := folder{}
		f.keep(must(f.openAPI("openapi: 3.1.0\nservers: [{url: 'https://x.example'}]\nd: {" + c[1] + "}\npaths: {/other: " + c[0] +
			", /x: {post: {requestBody: {content: {application/json: {schema: {" + schema + "}}}}}}}\n")))
		if got := fmt.Sprint(f); !strings.Contains(got, schema) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

// Whatever an import writes must load.
func FuzzOpenAPI(f *testing.F) {
	f.Add(shop)
	f.Add(`{"openapi":"3.1.0","servers":[{"url":"https://x.example"}],"paths":{"/{a}":{"put":{"parameters":[{"name":"b","in":"query","style":"deepObject"}],
"requestBody":{"content":{"*/*":{"schema":{"allOf":[{"$ref":"#/d"}],"required":["a"]}}}}}}},"d":{"properties":{"a":{"$ref":"#/d"}}}}`)
	f.Fuzz(func(_ *testing.T, document string) {
		written := folder{}
		if result, err := written.openAPI(document); err == nil {
			written.keep(result)
			written.load()
		}
	})
}

func FuzzMCP(f *testing.F) {
	f.Add(tool("a", true, `"b c": {"type": "array", "items": [{"$ref": "#/properties/d"}]}, "d": {"pattern": "(?=a)", "nullable": true, "default": 1}`))
	f.Fuzz(func(_ *testing.T, listed string) {
		opened, written := must(importer.Open("w", "s", nil)), folder{}
		must(opened.Connect(importer.Connection{Command: []string{"server"}}))
		if result, err := opened.MCP("server", []jsontext.Value{jsontext.Value(listed)}); err == nil {
			written.keep(result)
			written.load()
		}
	})
}
