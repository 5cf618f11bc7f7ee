package workspace

import (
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
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

const schemaURL = "countersign:///schema.json"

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

// schema gives the action the file's schema, on top of the one that its operation brings.
func (l *loader) schema(a *Action, definition *node) {
	n := definition.Get("schema")
	if !l.Is(n, strictyaml.Mapping) {
		if a.Schema == nil {
			a.Schema, a.Tool.JSON = jsontext.Value(`{"type":"object"}`), jsontext.Value(openToolSchema)
		} else {
			l.compileSchema(a, definition)
		}
		return
	}
	if a.overLimit = l.within(n, func() { l.measureSchema(n) }); a.overLimit != nil {
		a.Schema, a.Tool.JSON = jsontext.Value(`{"not":{},"type":"object"}`), jsontext.Value(openToolSchema)
		return
	}
	l.checkKeywords(n)
	if kind := n.Get("type"); kind != nil && kind.Text != "object" {
		l.Fail(kind, "the parameters are always an object", "write type: object")
	}
	written, err := action.Freeze(l.JSON(n))
	if err == nil && a.Schema != nil {
		written, err = combine(written, a.Schema)
	}
	if err != nil {
		l.FailWith(n, err)
		return
	}
	a.Schema = written
	l.compileSchema(a, n)
}

// measureSchema pays for compiling a schema. The library finds each subschema by searching a list of them all, and a
// $ref can make one of any mapping or boolean.
func (l *loader) measureSchema(root *node) {
	subschemas := 0
	var measure func(n *node, path int)
	measure = func(n *node, path int) {
		l.budget.Spend(30 + len(n.Text)/2)
		if n.Kind == strictyaml.Mapping || n.Kind == strictyaml.List && path < 0 || !n.Quoted && (strings.EqualFold(n.Text, "true") || strings.EqualFold(n.Text, "false")) {
			if subschemas++; subschemas > maxSubschemas {
				worklimit.Stop("this schema has more than the limit of %d subschemas, with its aliases expanded", maxSubschemas)
			}
			// Each is known by its path, and resolving a reference may copy the table of them all.
			l.budget.Spend(600 + 4*max(path, -path) + subschemas/4)
		}
		if n.Get("$id") != nil || n.Get("$dynamicAnchor") != nil || !isOrdinaryReference(n.Get("$ref")) {
			l.budget.Spend(2 * maxSubschemas)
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

// combine keeps the written schema as the root, so that its references still resolve.
func combine(written, brought jsontext.Value) (jsontext.Value, error) {
	root, err := decodeObject(written)
	if err != nil {
		return nil, err
	}
	base, err := decodeObject(brought)
	if err != nil {
		return nil, err
	}
	others, isList := root["allOf"].([]any)
	if root["$ref"] != nil || root["allOf"] != nil && !isList {
		return nil, errors.New("this cannot be added to the operation's own schema: make allOf a list, and move $ref into it")
	}
	root["type"], root["allOf"] = "object", append(others, base)
	return encode(root)
}

// checkKeywords refuses the misspelt keywords that JSON Schema would ignore.
func (l *loader) checkKeywords(n *node) {
	for _, item := range n.Items {
		l.checkKeywords(item)
	}
	for _, field := range n.Fields {
		switch key := field.Key.Text; {
		case slices.Contains(schemaMapKeywords, key):
			for _, named := range field.Value.Fields {
				l.checkKeywords(named.Value)
			}
		case slices.Contains(subschemaKeywords, key):
			l.checkKeywords(field.Value)
		case !slices.Contains(schemaKeywords, key) && !strings.HasPrefix(key, "x-") && !l.Full():
			l.Fail(field.Key, "unknown schema keyword "+quote(key),
				"start a keyword of your own with x-; else "+strictyaml.Suggest(key, schemaKeywords))
		}
	}
}

// noLoader keeps a $ref from reading a file or the network.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema can refer only to itself")
}

func (l *loader) compileSchema(a *Action, n *node) {
	if a.overLimit = l.within(n, func() { l.buildSchema(a, n) }); a.overLimit != nil {
		a.schema, a.Tool = nil, ToolSchema{JSON: jsontext.Value(openToolSchema)}
	}
}

func (l *loader) buildSchema(a *Action, n *node) {
	// An operation's own schema has not been measured, and a compiler has to be set up.
	l.budget.Spend(1000 + 10*min(len(a.Schema), 1000))
	compiler := jsonschema.NewCompiler()
	compiler.UseRegexpEngine(func(text string) (jsonschema.Regexp, error) { return l.regexps.compile(text) })
	root, err := compileSchema(a, compiler)
	var invalid *jsonschema.SchemaValidationError
	var cause *jsonschema.ValidationError
	switch {
	case errors.As(err, &invalid) && errors.As(invalid.Err, &cause):
		first := causes(cause)[0]
		l.Fail(descend(n, first.InstanceLocation), "the schema is not valid: "+explain(first), "see JSON Schema 2020-12")
	case err != nil:
		l.Fail(n, "the schema is not valid: "+strictyaml.Clip(strings.ReplaceAll(err.Error(), schemaURL, "")),
			"write JSON Schema 2020-12 or draft-07, with references only within it")
	case root.DraftVersion != 2020 && root.DraftVersion != 7:
		l.Fail(n, "this draft of JSON Schema is not supported", "use 2020-12 or draft-07")
	default:
		a.schema = newSchema(l.budget, root)
		l.checkDefaults(a.schema.within(l.budget), n)
		l.toolSchema(a, compiler, n)
	}
}

func compileSchema(a *Action, compiler *jsonschema.Compiler) (root *jsonschema.Schema, err error) {
	if a.Schema, err = action.Freeze(a.Schema); err != nil {
		return nil, err
	}
	tree, err := decodeObject(a.Schema)
	if err != nil {
		return nil, err
	}
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource(schemaURL, tree); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

func (l *loader) checkDefaults(s *schema, n *node) {
	for part := range s.certain.of {
		if part.Default == nil || l.Full() {
			continue
		}
		if err := s.validate(part, *s.parts[part].preset); err != nil {
			_, pointer, _ := strings.Cut(part.Location, "#")
			path := append(slices.Collect(jsontext.Pointer(pointer).Tokens()), "default")
			l.Fail(descend(n, path), "the default does not fit its own schema: "+err.Error(),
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

// causes returns the innermost errors, in an order that does not depend on the order of a map.
func causes(err *jsonschema.ValidationError) []*jsonschema.ValidationError {
	if len(err.Causes) == 0 {
		return []*jsonschema.ValidationError{err}
	}
	var all []*jsonschema.ValidationError
	for _, cause := range err.Causes {
		all = append(all, causes(cause)...)
	}
	slices.SortStableFunc(all, func(a, b *jsonschema.ValidationError) int {
		return slices.Compare(a.InstanceLocation, b.InstanceLocation)
	})
	return all
}

func explain(err *jsonschema.ValidationError) string {
	text := strictyaml.Clip(err.ErrorKind.LocalizedString(message.NewPrinter(language.English)))
	if len(err.InstanceLocation) == 0 {
		return text
	}
	return fmt.Sprintf("%s: %s", quote(strings.Join(err.InstanceLocation, ".")), text)
}

// Keyword says whether the loader takes a schema keyword, and whether its value is one or a list of schemas, or maps
// names to schemas.
func Keyword(key string) (known, holdsSchemas, namesSchemas bool) {
	return slices.Contains(schemaKeywords, key) || strings.HasPrefix(key, "x-"),
		slices.Contains(subschemaKeywords, key), slices.Contains(schemaMapKeywords, key)
}
