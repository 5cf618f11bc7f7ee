package schema_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/schema"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	draft7   = `"$schema":"http://json-schema.org/draft-07/schema#"`
	alsoFits = "The arguments must also fit this JSON Schema: "
)

func compile(t *testing.T, text string) *schema.Schema {
	t.Helper()
	var r strictyaml.Reader
	s := schema.Compile(&r, &strictyaml.Node{}, &worklimit.Regexps{Budget: worklimit.NewBudget(40_000_000)}, jsontext.Value(text))
	if err := r.Err(); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return s
}

func check(s *schema.Schema, parameters string) error {
	return worklimit.Do(func() error {
		_, _, err := s.Check(worklimit.NewBudget(1_000_000), jsontext.Value(parameters))
		return err
	})
}

func TestSchemasAreListedAsClientsTakeThem(t *testing.T) {
	for _, c := range []struct{ name, written, listed string }{
		{"a plain one", `{` + draft7 + `,"properties":{"a":{"maximum":9007199254740993}},"type":"object"}`, ""},
		{"no parameters", `{"properties":{},"type":"object"}`, ""},
		{"no properties", `{}`, `{"additionalProperties":true,"properties":{},"type":"object"}`},
		{"booleans", `{"properties":{"a":true,"b":false,"c":{"items":true,"additionalProperties":false}}}`,
			`{"properties":{"a":{},"b":{"not":{}},"c":{"additionalProperties":false,"items":{}}},"type":"object"}`},
		{"a list", `{"properties":{"a":{"type":"array","x-mcp-header":"A"}}}`, `{"properties":{"a":{"items":{},"type":"array"}},"type":"object"}`},
		{"a root reference", `{"$ref":"#/$defs/x","$defs":{"x":{"properties":{"a":{"description":"In cents"}},"required":["a"]}}}`,
			`{"properties":{"a":{"description":"In cents"}},"required":["a"],"type":"object"}`},
		{"a reference into what is moved", `{"allOf":[{"properties":{"a b/%":{"type":"string"}},"additionalProperties":false}],` +
			`"patternProperties":{"^a":{"$ref":"#/allOf/0/properties/a%20b~1%25"}}}`,
			`{"additionalProperties":false,"properties":{"a_b_a11a":{"description":"Its real name is \"a b/%\".","type":"string"}},"type":"object"}`},
		{"an anchor", `{"$id":"https://acme.example/s","properties":{"a":{"$anchor":"x","type":"string"},"b":{"$ref":"#x"}}}`,
			`{"$defs":{"part1":{"type":"string"}},"properties":{"a":{"type":"string"},"b":{"$ref":"#/$defs/part1"}},"type":"object"}`},
		{"a draft-07 tuple", `{` + draft7 + `,"properties":{"a":{"items":[{"type":"string"}],"additionalItems":false}}}`,
			`{"properties":{"a":{"items":{"not":{}},"prefixItems":[{"type":"string"}]}},"type":"object"}`},
		{"a choice", `{"oneOf":[{"properties":{"a":{"type":"integer","description":"In cents"}},"required":["id","a"]},{"required":["id"]}]}`,
			`{"description":"` + alsoFits + `{\"oneOf\":[{\"properties\":{\"a\":{\"description\":\"In cents\",\"type\":\"integer\"}},` +
				`\"required\":[\"id\",\"a\"]},{\"required\":[\"id\"]}]}",` +
				`"properties":{"a":{"anyOf":[{"type":"integer"},{}],"description":"In cents"}},"required":["id"],"type":"object"}`},
	} {
		a := compile(t, c.written)
		if c.listed == "" {
			c.listed = c.written
		}
		Equal(t, c.name, string(a.Tool.JSON), c.listed)
		Equal(t, c.name+": warnings", a.Tool.WhyOutlined, nil)
	}
}

func TestAliasesAreUsableDistinctAndStable(t *testing.T) {
	aliases := func(names ...string) map[string]string {
		a := compile(t, `{"properties":{"`+strings.Join(names, `":{},"`)+`":{}}}`)
		return a.Tool.Aliases
	}
	names := []string{"$top", "@top", "", "größe", "大", "小", "__proto__", strings.Repeat("a", 65), strings.Repeat("a", 66)}
	first, later := aliases(names...), aliases(append(names, "top", "#top")...)
	Equal(t, "aliases", len(first), len(names))
	for alias, name := range first {
		Equal(t, alias+" is usable", regexp.MustCompile(`^\w{1,64}$`).MatchString(alias), true)
		Equal(t, alias+" among more parameters", later[alias], name)
		Equal(t, "beside a parameter named "+alias, aliases(name, alias)[alias+"_2"], name)
	}
}

func TestASchemaThatCannotBeRewrittenIsListedInOutline(t *testing.T) {
	var doubling []string
	for i := range 40 {
		doubling = append(doubling, fmt.Sprintf(`"d%d":{"anyOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1))
	}
	for more, why := range map[string]string{
		`"anyOf":[{"required":["a"]},{"$ref":"#"}]`:                                  "circle",
		`"$ref":"#/$defs/d0","$defs":{` + strings.Join(doubling, ",") + `,"d40":{}}`: "too many",
		`"$dynamicAnchor":"x","additionalProperties":{"$dynamicRef":"#x"}`:           "$dynamicRef",
		`"additionalProperties":{"$ref":"http://json-schema.org/draft-07/schema#"}`:  "refers to another",
	} {
		a := compile(t, `{"properties":{"a":{"type":"integer","description":"In cents"}},`+more+`}`)
		Equal(t, why, string(a.Tool.JSON), `{"additionalProperties":true,"properties":{"a":{"description":"In cents"}},"type":"object"}`)
		Contains(t, fmt.Sprint(a.Tool.WhyOutlined), why)
	}
}

// schemaMaker writes random schemas and values over a few names, so that they often meet.
type schemaMaker struct{ *rand.Rand }

func (m schemaMaker) one(of ...string) string { return of[m.IntN(len(of))] }

func (m schemaMaker) name() string { return m.one(`"a"`, `"b"`, `"$c"`) }

func (m schemaMaker) members(most int, member func() (key, value string)) string {
	seen := map[string]bool{}
	var members []string
	for range m.IntN(most + 1) {
		if key, value := member(); !seen[key] {
			seen[key], members = true, append(members, key+":"+value)
		}
	}
	return strings.Join(members, ",")
}

func (m schemaMaker) value(depth int) string {
	if depth > 0 && m.IntN(4) == 0 {
		return m.object(depth - 1)
	}
	return m.one(`1`, `5`, `"x"`, `null`, `[1]`, `[1,"x"]`)
}

func (m schemaMaker) object(depth int) string {
	return "{" + m.members(3, func() (string, string) { return m.name(), m.value(depth) }) + "}"
}

func (m schemaMaker) schema(depth int, refs bool) string {
	if depth == 0 || m.IntN(8) == 0 {
		return m.one(`true`, `false`, `{}`, `{"type":"integer"}`, `{"type":"string"}`, `{"type":"array"}`, `{"minimum":2}`, `{"minimum":0}`, `{"maximum":2}`)
	}
	return "{" + m.keywords(depth, refs) + "}"
}

func (m schemaMaker) keywords(depth int, refs bool) string {
	return m.members(4, func() (string, string) {
		inner := func() string { return m.schema(depth-1, refs) }
		switch kind := m.IntN(10); {
		case kind < 3:
			return `"properties"`, "{" + m.members(3, func() (string, string) { return m.name(), inner() }) + "}"
		case kind < 5:
			return m.one(`"allOf"`, `"allOf"`, `"anyOf"`, `"oneOf"`), "[" + inner() + "," + inner() + "]"
		case kind == 5:
			return m.one(`"additionalProperties"`, `"additionalProperties"`, `"unevaluatedProperties"`), m.one("false", inner())
		case kind == 6:
			return m.one(`"not"`, `"if"`, `"then"`, `"else"`, `"items"`), inner()
		case kind == 7:
			return m.one(`"patternProperties"`, `"dependentSchemas"`), `{` + m.one(`"a"`, `"c"`) + `:` + inner() + `}`
		case kind == 8 && refs:
			return `"$ref"`, `"#/definitions/d"`
		}
		return `"required"`, "[" + m.name() + "]"
	})
}

func TestAListedSchemaAllowsWhateverTheGateDoes(t *testing.T) {
	m := schemaMaker{rand.New(rand.NewPCG(1, 2))}
	accepted, refusedByBoth := 0, 0
	for range 1000 {
		written := strings.TrimSuffix(`{`+m.one("", draft7+",")+`"definitions":{"d":`+m.schema(2, false)+`},`+m.keywords(3, true), ",") + "}"
		a := compile(t, written)
		Equal(t, "warnings about "+written, a.Tool.WhyOutlined, nil)
		var root map[string]any
		Must(t, json.Unmarshal(a.Tool.JSON, &root))
		for _, key := range strings.Fields("allOf anyOf oneOf not enum $ref") {
			Equal(t, key+" at the root of "+written, root[key], nil)
		}
		compiler := jsonschema.NewCompiler()
		Must(t, compiler.AddResource("tool:///", root))
		listed, err := compiler.Compile("tool:///")
		Must(t, err)
		for range 20 {
			parameters := m.object(1)
			var arguments map[string]any
			Must(t, json.Unmarshal([]byte(parameters), &arguments))
			for alias, name := range a.Tool.Aliases {
				if value, given := arguments[name]; given {
					arguments[alias] = value
					delete(arguments, name)
				}
			}
			refusal := check(a, parameters)
			switch err := listed.Validate(arguments); {
			case refusal == nil && err != nil:
				t.Fatalf("%s\nis listed as %s\nwhich refuses %s: %v", written, a.Tool.JSON, parameters, err)
			case refusal == nil:
				accepted++
			case err != nil:
				refusedByBoth++
			}
		}
	}
	Equal(t, "enough were accepted, and enough refused", accepted > 2000 && refusedByBoth > 2000, true)
}
