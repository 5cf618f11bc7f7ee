package schema

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

const (
	schemaURL     = "countersign:///schema.json"
	maxSubschemas = 10_000
)

type node = strictyaml.Node

// The keywords of 2020-12 and draft-07, by what they hold.
var (
	schemaMapKeywords = strings.Fields(`properties patternProperties dependentSchemas dependencies $defs definitions`)
	subschemaKeywords = strings.Fields(`allOf anyOf oneOf not if then else items prefixItems additionalItems contains
		additionalProperties propertyNames unevaluatedItems unevaluatedProperties contentSchema`)
	schemaKeywords = slices.Concat(schemaMapKeywords, subschemaKeywords, strings.Fields(`$schema $id $ref $anchor
		$dynamicRef $dynamicAnchor $comment type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum
		maxLength minLength pattern maxItems minItems uniqueItems maxContains minContains maxProperties minProperties
		required dependentRequired format contentEncoding contentMediaType title description default deprecated
		readOnly writeOnly examples`))
)

// Measure pays for compiling a schema. The library finds each subschema by searching a list of them all, and a
// $ref can make one of any mapping or boolean.
func Measure(budget *worklimit.Budget, root *strictyaml.Node) {
	subschemas := 0
	var measure func(n *node, path int)
	measure = func(n *node, path int) {
		budget.Spend(30 + len(n.Text)/2)
		if n.Kind == strictyaml.Mapping || n.Kind == strictyaml.List && path < 0 || !n.Quoted && (strings.EqualFold(n.Text, "true") || strings.EqualFold(n.Text, "false")) {
			if subschemas++; subschemas > maxSubschemas {
				worklimit.Stop("this schema has more than the limit of %d subschemas, with its aliases expanded", maxSubschemas)
			}
			// Each is known by its path, and resolving a reference may copy the table of them all.
			budget.Spend(600 + 4*max(path, -path) + subschemas/4)
		}
		if n.Get("$id") != nil || n.Get("$dynamicAnchor") != nil || !isOrdinaryReference(n.Get("$ref")) {
			budget.Spend(2 * maxSubschemas)
		}
		for _, item := range n.Items {
			// Lists in a list count, since the library compares them in pairs where they must be unique.
			if item.Kind == strictyaml.List {
				measure(item, -max(path, -path)-4)
			} else {
				measure(item, max(path, -path)+4)
			}
		}
		for _, field := range n.Fields {
			measure(field.Value, max(path, -path)+1+len(field.Key.Text))
		}
	}
	measure(root, 0)
}

// isOrdinaryReference reports whether a $ref is absent, or leads where the library has already looked for subschemas.
func isOrdinaryReference(ref *node) bool {
	return ref == nil || ref.Text == "#" || strings.Count(ref.Text, "/") == 2 && (strings.HasPrefix(ref.Text, "#/$defs/") || strings.HasPrefix(ref.Text, "#/definitions/"))
}

// Combine returns a schema that requires both. The written one stays the root, so that its references still resolve.
func Combine(written, builtIn jsontext.Value) (jsontext.Value, error) {
	root, err := decodeObject(written)
	if err != nil {
		return nil, err
	}
	base, err := decodeObject(builtIn)
	if err != nil {
		return nil, err
	}
	others, isList := root["allOf"].([]any)
	if root["$ref"] != nil || root["allOf"] != nil && !isList {
		return nil, errors.New("this cannot be added to the operation's own schema: make allOf a list, and move $ref into it")
	}
	root["type"], root["allOf"] = "object", append(others, base)
	return jsontree.Encode(root)
}

// CheckKeywords refuses the misspelt keywords that JSON Schema would ignore.
func CheckKeywords(r *strictyaml.Reader, n *strictyaml.Node) {
	for _, item := range n.Items {
		CheckKeywords(r, item)
	}
	for _, field := range n.Fields {
		key := field.Key.Text
		switch known, holdsSchemas, namesSchemas := Keyword(key); {
		case namesSchemas:
			for _, named := range field.Value.Fields {
				CheckKeywords(r, named.Value)
			}
		case holdsSchemas:
			CheckKeywords(r, field.Value)
		case !known && !r.Full():
			r.Fail(field.Key, "unknown schema keyword "+strictyaml.Quote(key),
				"start a keyword of your own with x-; else "+strictyaml.Suggest(key, schemaKeywords))
		}
	}
}

// noLoader keeps a $ref from reading a file or the network.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema can refer only to itself")
}

// Compile compiles a schema, and spends from the patterns' budget. It reports the schema's mistakes to r, at or below
// the node at which it is written, and may then return nil.
func Compile(r *strictyaml.Reader, at *strictyaml.Node, patterns *worklimit.Regexps, text jsontext.Value) *Schema {
	// A built-in schema has not been measured, and a compiler has to be set up.
	patterns.Budget.Spend(1000 + 10*min(len(text), 1000))
	compiler := jsonschema.NewCompiler()
	compiler.UseRegexpEngine(func(text string) (jsonschema.Regexp, error) { return patterns.Compile(text) })
	text, root, err := compileRoot(compiler, text)
	var invalid *jsonschema.SchemaValidationError
	var cause *jsonschema.ValidationError
	switch {
	case errors.As(err, &invalid) && errors.As(invalid.Err, &cause):
		first := firstCause(cause)
		r.Fail(descend(at, first.InstanceLocation), "the schema is not valid: "+explain(first), "see JSON Schema 2020-12")
	case err != nil:
		r.Fail(at, "the schema is not valid: "+strictyaml.Clip(strings.ReplaceAll(err.Error(), schemaURL, "")),
			"write JSON Schema 2020-12 or draft-07, with references only within it")
	case root.DraftVersion != 2020 && root.DraftVersion != 7:
		r.Fail(at, "this draft of JSON Schema is not supported", "use 2020-12 or draft-07")
	default:
		s := newSchema(patterns.Budget, text, root)
		s.withBudget(patterns.Budget).checkDefaults(r, at)
		if s.Tool, err = s.withBudget(patterns.Budget).tool(compiler); err != nil {
			r.FailWith(at, err)
		}
		return s
	}
	return nil
}

func compileRoot(compiler *jsonschema.Compiler, text jsontext.Value) (frozen jsontext.Value, root *jsonschema.Schema, err error) {
	if frozen, err = action.Freeze(text); err != nil {
		return nil, nil, err
	}
	tree, err := decodeObject(frozen)
	if err != nil {
		return nil, nil, err
	}
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource(schemaURL, tree); err != nil {
		return nil, nil, err
	}
	root, err = compiler.Compile(schemaURL)
	return frozen, root, err
}

func decodeObject(text jsontext.Value) (keywords, error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	return asKeywords(value), err
}

func (s *Schema) checkDefaults(r *strictyaml.Reader, at *node) {
	for part := range s.certain.of {
		if part.Default == nil || r.Full() {
			continue
		}
		if err := s.validate(part, *s.parts[part].defaultValue); err != nil {
			_, pointer, _ := strings.Cut(part.Location, "#")
			path := append(slices.Collect(jsontext.Pointer(pointer).Tokens()), "default")
			r.Fail(descend(at, path), "the default does not fit its own schema: "+err.Error(),
				"correct it, with quotes if it is text, or remove it")
		}
	}
}

// descend follows a path of keys as far as it can.
func descend(n *node, path []string) *node {
	for _, key := range path {
		if n.Get(key) == nil {
			break
		}
		n = n.Get(key)
	}
	return n
}

// firstCause returns the innermost error with the first place, which does not depend on the order of a map.
func firstCause(err *jsonschema.ValidationError) *jsonschema.ValidationError {
	first := err
	for i, cause := range err.Causes {
		if cause = firstCause(cause); i == 0 || slices.Compare(cause.InstanceLocation, first.InstanceLocation) < 0 {
			first = cause
		}
	}
	return first
}

func explain(err *jsonschema.ValidationError) string {
	text := strictyaml.Clip(err.ErrorKind.LocalizedString(message.NewPrinter(language.English)))
	if len(err.InstanceLocation) == 0 {
		return text
	}
	return fmt.Sprintf("%s: %s", strictyaml.Quote(strings.Join(err.InstanceLocation, ".")), text)
}

// Keyword says whether [CheckKeywords] takes a schema keyword, and whether its value is one or a list of schemas, or maps
// names to schemas.
func Keyword(key string) (known, holdsSchemas, namesSchemas bool) {
	return slices.Contains(schemaKeywords, key) || strings.HasPrefix(key, "x-"),
		slices.Contains(subschemaKeywords, key), slices.Contains(schemaMapKeywords, key)
}
