package schema_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maker makes up schemas and values from a few names and numbers, so that they often meet.
type maker struct {
	*rand.Rand
	draft7 bool
}

func (m maker) pick(options ...any) any { return options[m.IntN(len(options))] }
func (m maker) name() string            { return string(rune('a' + m.IntN(3))) }

func (m maker) number() any {
	return json.Number(fmt.Sprint(m.pick("0", "-0", "1", "1.0", "10e-1", "-1", "2", "2.5", "1e2", "100", "18446744073709551617")))
}

func (m maker) several(one func() any) []any {
	list := []any{}
	for range 1 + m.IntN(3) {
		list = append(list, one())
	}
	return list
}

func (m maker) named(one func() any) map[string]any {
	object := map[string]any{}
	for range m.IntN(4) {
		object[m.name()] = one()
	}
	return object
}

func (m maker) value(depth int) any {
	inner := func() any { return m.value(depth - 1) }
	switch n := m.IntN(4); {
	case n == 0 && depth > 0:
		return m.several(inner)[m.IntN(2):]
	case n == 1 && depth > 0:
		return m.named(inner)
	}
	return m.pick(nil, true, false, m.number(), m.number(), "", "a", "ab", "é(", "a@b.example")
}

func (m maker) schema(depth int) any {
	if depth == 0 || m.IntN(8) == 0 {
		return m.pick(true, true, false, map[string]any{"type": m.pick("integer", "string", "object")})
	}
	inner := func() any { return m.schema(depth - 1) }
	s := map[string]any{}
	for range 1 + m.IntN(3) {
		switch key := fmt.Sprint(m.pick("type", "const", "enum", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
			"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains", "pattern", "format",
			"uniqueItems", "required", "dependentRequired", "dependencies", "$ref", "$ref", "allOf", "anyOf", "oneOf", "prefixItems", "items",
			"properties", "properties", "patternProperties", "dependentSchemas", "not", "if", "contains", "additionalItems",
			"additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties")); key {
		case "type":
			s[key] = m.pick("null", "boolean", "number", "integer", "string", "array", "object", []any{"array", "object"})
		case "const":
			s[key] = m.value(1)
		case "enum":
			s[key] = []any{m.number(), "a", []any{m.value(1)}, m.named(m.number)}
		case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
			s[key] = m.number()
		case "multipleOf":
			s[key] = m.pick(2, 0.5)
		case "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains":
			s[key] = m.IntN(3)
		case "pattern":
			s[key] = m.pick("^a", "b$")
		case "format":
			s[key] = m.pick("email", "regex")
		case "uniqueItems":
			s[key] = true
		case "required":
			s[key] = []any{m.name()}
		case "dependentRequired":
			s[key] = map[string]any{m.name(): []any{m.name()}}
		case "dependencies":
			s[key] = map[string]any{m.name(): m.pick([]any{m.name()}, inner())}
		case "$ref":
			s[key] = "#/definitions/" + m.name()
		case "allOf", "anyOf", "oneOf", "prefixItems":
			s[key] = m.several(inner)
		case "properties", "patternProperties", "dependentSchemas":
			s[key] = m.named(inner)
		case "if":
			s[key], s["then"], s["else"] = inner(), inner(), inner()
		case "propertyNames":
			// The library overflows its stack on a reference from here to itself.
			s[key] = map[string]any{"pattern": "[ab]"}
		default:
			if s[key] = inner(); key == "items" && m.draft7 && m.IntN(2) == 0 {
				s[key] = m.several(inner)
			}
		}
	}
	return s
}

// compareWithLibrary returns how many of the values were valid.
func compareWithLibrary(t *testing.T, schema string, values ...string) (valid int) {
	t.Helper()
	ours := compile(t, schema)
	parse := func(text string) any {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("test:///schema.json", parse(schema)); err != nil {
		t.Fatal(err)
	}
	reference := compiler.MustCompile("test:///schema.json")
	for _, value := range values {
		got := check(ours, value)
		if want := reference.Validate(parse(value)); (got == nil) != (want == nil) || got != nil && got.Error() == "" {
			t.Fatalf("%s against %s: got %v, want %v", value, schema, got, want)
		} else if got == nil {
			valid++
		}
	}
	return valid
}

func TestSchemasMeanWhatTheLibraryTakesThemToMean(t *testing.T) {
	const schemas, each = 300, 30
	valid := 0
	for seed := range uint64(schemas) {
		m := maker{rand.New(rand.NewPCG(seed, 1)), seed%3 == 0}
		root := map[string]any{"properties": map[string]any{"v": m.schema(3)}, "definitions": map[string]any{"a": m.schema(2), "b": m.schema(2), "c": m.schema(2)}}
		if m.draft7 {
			root["$schema"] = "http://json-schema.org/draft-07/schema#"
		}
		write := func(value any) string {
			text, _ := json.Marshal(value)
			return string(text)
		}
		var values []string
		for range each {
			values = append(values, write(map[string]any{"v": m.pick(m.value(3), m.several(func() any { return m.value(2) }), m.named(func() any { return m.value(2) }))}))
		}
		valid += compareWithLibrary(t, write(root), values...)
	}
	if valid < schemas*each/4 || valid > schemas*each*3/4 {
		t.Errorf("%d values were valid, which tests one side too little", valid)
	}
}

func TestDynamicReferencesTakeTheOutermostAnchor(t *testing.T) {
	strictTree := `{"$dynamicAnchor": "node", "$ref": "tree", "unevaluatedProperties": false,
	  "$defs": {"tree": {"$id": "tree", "$dynamicAnchor": "node", "properties": {"data": true, "children": {"items": {"$dynamicRef": "#node"}}}}}}`
	ofSchemas := `{"properties": {"v": {"$ref": "https://json-schema.org/draft/2020-12/schema"}}}`
	older := strings.Replace(ofSchemas, "2020-12", "2019-09", 1)
	for _, c := range [][3]string{
		{strings.ReplaceAll(strictTree, "\n\t", ""), `{"children":[{"data":1}]}`, `{"children":[{"daat":1}]}`},
		{ofSchemas, `{"v":{"properties":{"a":{"minimum":1}}}}`, `{"v":{"properties":{"a":{"minimum":"1"}}}}`},
		{older, `{"v":{"properties":{"a":{"minimum":1}}}}`, `{"v":{"properties":{"a":{"minimum":"1"}}}}`},
	} {
		if compareWithLibrary(t, c[0], c[1]) != 1 || compareWithLibrary(t, c[0], c[2]) != 0 {
			t.Errorf("%v", c)
		}
	}
}
