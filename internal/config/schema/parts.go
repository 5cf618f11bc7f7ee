package schema

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

// partInfo is what is worked out once about a subschema.
type partInfo struct {
	types          []string
	numberMarks    uint8
	constant, enum *valueSet
	pattern        *worklimit.Regexp
	patterns       []patternProperty
	// defaultValue is the default, and defaults holds the properties that have one. Both are in order.
	defaultValue *jsontree.Value
	defaults     []propertyDefault
	// resource is the nearest schema with an $id, and anchors holds a resource's $dynamicAnchors.
	resource *jsonschema.Schema
	anchors  map[string]*jsonschema.Schema
}

type patternProperty struct {
	name   *worklimit.Regexp
	schema *jsonschema.Schema
}

type propertyDefault struct {
	name  string
	value jsontree.Value
}

var numberMarks = map[string]uint8{"integer": jsontree.MarkInteger, "number": jsontree.MarkDouble}

func newPartInfo(budget *worklimit.Budget, s *jsonschema.Schema) *partInfo {
	p := &partInfo{}
	if s.Types != nil {
		p.types = s.Types.ToStrings()
	}
	for _, name := range p.types {
		p.numberMarks |= numberMarks[name]
	}
	if s.Const != nil {
		p.constant = newValueSet(budget, *s.Const)
	}
	if s.Enum != nil {
		p.enum = newValueSet(budget, s.Enum.Values...)
	}
	if s.Default != nil {
		p.defaultValue = new(treeOf(*s.Default))
	}
	p.pattern = regexpOf(s.Pattern)
	for name, part := range s.PatternProperties {
		p.patterns = append(p.patterns, patternProperty{regexpOf(name), part})
	}
	slices.SortFunc(p.patterns, func(a, b patternProperty) int { return cmp.Compare(a.name.String(), b.name.String()) })
	p.resource, p.anchors = dynamicScope(s)
	return p
}

// regexpOf also takes the patterns of the drafts' own schemas, which the library has compiled itself.
func regexpOf(compiled jsonschema.Regexp) *worklimit.Regexp {
	own, is := compiled.(*worklimit.Regexp)
	if !is && compiled != nil {
		own, _ = worklimit.CompileRegexp(nil, compiled.String())
	}
	return own
}

// dynamicScope reads two fields that the library does not export. A test compares the results with the library's.
func dynamicScope(s *jsonschema.Schema) (resource *jsonschema.Schema, anchors map[string]*jsonschema.Schema) {
	fields := reflect.ValueOf(s).Elem()
	for entries := fields.FieldByName("dynamicAnchors").MapRange(); entries.Next(); {
		if anchors == nil {
			anchors = map[string]*jsonschema.Schema{}
		}
		anchors[entries.Key().String()] = (*jsonschema.Schema)(entries.Value().UnsafePointer())
	}
	return (*jsonschema.Schema)(fields.FieldByName("resource").UnsafePointer()), anchors
}

// treeOf takes a value from a schema, which has been valid JSON within the limits.
func treeOf(value any) jsontree.Value {
	text, _ := jsontree.Encode(value)
	tree, _ := jsontree.Parse(nil, text)
	return tree
}

func newValueSet(budget *worklimit.Budget, values ...any) *valueSet {
	set := &valueSet{keys: make(map[string]bool, len(values))}
	for _, value := range treeOf(values).All {
		set.kinds[value.Kind()], set.keys[string(appendKey(budget, nil, value))] = true, true
	}
	return set
}

// inner returns every schema that checking a value against this one can lead to.
func (p *partInfo) inner(s *jsonschema.Schema) shape {
	all := append(allParts(s), s.Not, s.If, s.PropertyNames, s.Contains, s.UnevaluatedItems, s.UnevaluatedProperties, s.RecursiveRef, p.resource)
	if s.DynamicRef != nil {
		all = append(all, s.DynamicRef.Ref)
	}
	for _, dependency := range s.Dependencies {
		if part, is := dependency.(*jsonschema.Schema); is {
			all = append(all, part)
		}
	}
	return slices.AppendSeq(all, maps.Values(p.anchors))
}
