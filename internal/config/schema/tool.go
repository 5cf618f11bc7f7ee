package schema

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

// Tool is a schema in the form that MCP clients and model APIs take. It allows whatever the original does, and may
// allow more: only the original is checked.
type Tool struct {
	JSON jsontext.Value
	// Aliases gives the parameter behind each property that is listed under another name.
	Aliases map[string]string
	// WhyOutlined is set if JSON has only the names and descriptions of the parameters.
	WhyOutlined error
}

// keywords is a decoded schema.
type keywords = map[string]any

// OpenTool allows any parameters.
func OpenTool() Tool {
	return Tool{JSON: jsontext.Value(`{"additionalProperties":true,"properties":{},"type":"object"}`)}
}

// tool falls back to an outline for a schema that cannot be rewritten.
func (s *Schema) tool(compiler *jsonschema.Compiler) (tool Tool, err error) {
	if tool, err = s.rewrite(compiler); err == nil {
		return tool, nil
	}
	root := s.outline()
	tool = Tool{Aliases: aliasProperties(root), WhyOutlined: err}
	tool.JSON, err = jsontree.Encode(root)
	return tool, err
}

func (s *Schema) rewrite(compiler *jsonschema.Compiler) (tool Tool, err error) {
	written, err := decodeObject(s.JSON)
	if err != nil {
		return tool, err
	}
	p := &portableSchema{compiler: compiler, written: written, draft: s.root.DraftVersion, targets: map[string]keywords{}, refs: map[jsontext.Pointer]string{}}
	f := flattener{targets: p.targets, budget: s.budget}
	flat := f.flatten(p.convert(written, ""))
	if err := cmp.Or(p.err, f.err); err != nil {
		return tool, err
	}
	// The gate fills in defaults before it checks what is required.
	flat.required = slices.DeleteFunc(flat.required, s.hasDefault)
	s.budget.SpendEach(len(flat.rules), jsontree.Steps(flat.rules))
	s.budget.SpendEach(len(flat.required), len(flat.properties)/8)
	root, err := flat.schema()
	if err != nil {
		return tool, err
	}
	if written["properties"] == nil && len(flat.properties) == 0 && flat.others == nil {
		// The empty properties would otherwise read as a tool without parameters.
		root["additionalProperties"] = true
	}
	tool.Aliases = aliasProperties(root)
	p.attachTargets(root, flat.rules)
	addItems(root)
	// What was rewritten is in 2020-12, which MCP assumes.
	if !reflect.DeepEqual(root, written) {
		delete(root, "$schema")
	}
	tool.JSON, err = jsontree.Encode(root)
	return tool, err
}

// outline names the parameters, with their descriptions.
func (s *Schema) outline() keywords {
	properties := keywords{}
	for _, part := range s.possible.of[s.root] {
		for name, property := range part.Properties {
			if properties[name] == nil {
				properties[name] = keywords{}
			}
			for _, described := range s.certain.of[property] {
				s.budget.Spend(1 + (len(described.Description)+descriptionSize(asKeywords(properties[name])))/8)
				addDescription(asKeywords(properties[name]), described.Description)
			}
		}
	}
	return keywords{"type": "object", "properties": properties, "additionalProperties": true}
}

// Claude Code drops a tool with any other name at the root of its schema. Deeper down, any name passes.
var (
	usableName   = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
	unusablePart = regexp.MustCompile(`[^a-zA-Z0-9]+`)
)

// aliasProperties renames the properties that clients refuse. Every alias ends in a digest of the real name, so that it
// keeps its meaning when the schema gains a parameter and a client still has the old list.
func aliasProperties(root keywords) map[string]string {
	const maxStem, digestBytes = 48, 2
	aliases, properties, required := map[string]string{}, asKeywords(root["properties"]), asList(root["required"])
	for _, name := range names(properties) {
		// JavaScript loses a member named __proto__.
		if usableName.MatchString(name) && name != "__proto__" {
			continue
		}
		stem := cmp.Or(strings.Trim(unusablePart.ReplaceAllString(name, "_"), "_"), "param")
		digest := sha256.Sum256([]byte(name))
		alias := stem[:min(len(stem), maxStem)] + "_" + hex.EncodeToString(digest[:digestBytes])
		for i, first := 2, alias; properties[alias] != nil || slices.Contains(required, any(alias)); i++ {
			alias = fmt.Sprint(first, "_", i)
		}
		property := maps.Clone(asKeywords(properties[name]))
		addDescription(property, fmt.Sprintf("Its real name is %q.", name))
		delete(properties, name)
		properties[alias], aliases[alias] = property, name
		if i := slices.Index(required, any(name)); i >= 0 {
			required[i] = alias
		}
	}
	if len(aliases) > 0 && root["patternProperties"] != nil {
		// A pattern could match an alias.
		delete(root, "patternProperties")
		delete(root, "additionalProperties")
	}
	return aliases
}

// addItems spells out the items of each list, without which OpenAI's API refuses the request.
func addItems(root keywords) {
	eachSchema(root, func(s keywords) {
		saidElsewhere := s["items"] != nil || s["unevaluatedItems"] != nil || s["$ref"] != nil || s["allOf"] != nil
		if !saidElsewhere && slices.Contains(asList(s["type"]), "array") {
			s["items"] = keywords{}
		}
	})
}

// eachSchema visits a portable schema and those written inside it.
func eachSchema(value any, visit func(keywords)) {
	for _, item := range asList(value) {
		s := asKeywords(item)
		visit(s)
		for key, member := range s {
			if slices.Contains(subschemaKeywords, key) {
				eachSchema(member, visit)
			} else if slices.Contains(schemaMapKeywords, key) {
				eachSchema(slices.Collect(maps.Values(asKeywords(member))), visit)
			}
		}
	}
}

func descriptionSize(s keywords) int {
	text, _ := s["description"].(string)
	return len(text)
}

func addDescription(s keywords, more any) {
	text, _ := s["description"].(string)
	if addition, _ := more.(string); !strings.Contains(text, addition) {
		s["description"] = strings.TrimSpace(text + "\n" + addition)
	}
}

// asKeywords returns nil for anything but an object.
func asKeywords(value any) keywords {
	s, _ := value.(keywords)
	return s
}

// asList reads a keyword that holds one value or a list.
func asList(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}
