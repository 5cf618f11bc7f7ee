package workspace

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-gate/countersign/internal/strictyaml"
)

// shape is the schemas that describe one value.
type shape []*jsonschema.Schema

// shapes gives each part of a schema the parts that apply with it, itself included.
type shapes map[*jsonschema.Schema]shape

// schema is a compiled JSON Schema, with what is needed to walk it beside a value.
type schema struct {
	root *jsonschema.Schema
	// certain follows $ref and allOf. possible also follows the branches that only may apply.
	certain, possible shapes
	// integers and numbers hold the parts whose type names one.
	integers, numbers map[*jsonschema.Schema]bool
	hasDefaults       bool
}

func newSchema(root *jsonschema.Schema) *schema {
	s := &schema{root: root, certain: shapes{}, possible: shapes{},
		integers: map[*jsonschema.Schema]bool{}, numbers: map[*jsonschema.Schema]bool{}}
	for _, part := range reach(root, allParts) {
		s.certain[part], s.possible[part] = reach(part, certainParts), reach(part, possibleParts)
		s.hasDefaults = s.hasDefaults || part.Default != nil
		if part.Types != nil {
			s.integers[part] = slices.Contains(part.Types.ToStrings(), "integer")
			s.numbers[part] = slices.Contains(part.Types.ToStrings(), "number")
		}
	}
	return s
}

func reach(start *jsonschema.Schema, next func(*jsonschema.Schema) shape) shape {
	found, seen := shape{start}, map[*jsonschema.Schema]bool{start: true, nil: true}
	for i := 0; i < len(found); i++ {
		for _, part := range next(found[i]) {
			if !seen[part] {
				seen[part], found = true, append(found, part)
			}
		}
	}
	return found
}

func certainParts(s *jsonschema.Schema) shape { return append(shape{s.Ref}, s.AllOf...) }

func possibleParts(s *jsonschema.Schema) shape {
	return slices.Concat(certainParts(s), s.AnyOf, s.OneOf, shape{s.Then, s.Else},
		slices.Collect(maps.Values(s.DependentSchemas)))
}

func allParts(s *jsonschema.Schema) shape {
	additional, _ := s.AdditionalProperties.(*jsonschema.Schema)
	leading, rest := itemParts(s)
	return slices.Concat(possibleParts(s), leading, shape{additional, rest},
		slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)))
}

// itemParts returns the schemas of a list's first items and of the rest, in either draft.
func itemParts(s *jsonschema.Schema) (leading shape, rest *jsonschema.Schema) {
	switch items := s.Items.(type) {
	case *jsonschema.Schema:
		return nil, items
	case []*jsonschema.Schema:
		rest, _ = s.AdditionalItems.(*jsonschema.Schema)
		return items, rest
	}
	return s.PrefixItems, s.Items2020
}

// add does not allocate in the usual case of a value with one schema.
func (all shapes) add(to shape, part *jsonschema.Schema) shape {
	if to == nil {
		return all[part]
	}
	for _, more := range all[part] {
		if !slices.Contains(to, more) {
			to = append(slices.Clip(to), more)
		}
	}
	return to
}

func (all shapes) member(of shape, key string) shape {
	var found shape
	for _, s := range of {
		part, described := s.Properties[key]
		found = all.add(found, part)
		for pattern, part := range s.PatternProperties {
			if pattern.MatchString(key) {
				found, described = all.add(found, part), true
			}
		}
		if part, ok := s.AdditionalProperties.(*jsonschema.Schema); ok && !described {
			found = all.add(found, part)
		}
	}
	return found
}

func (all shapes) item(of shape, index int) shape {
	var found shape
	for _, s := range of {
		leading, part := itemParts(s)
		if index < len(leading) {
			part = leading[index]
		}
		found = all.add(found, part)
	}
	return found
}

// maxDefaults stops a schema whose defaults contain themselves.
const maxDefaults = 10_000

// fill sets absent members to their defaults, and counts them. Filling again changes nothing.
func (s *schema) fill(value any, of shape, filled *int) error {
	if of == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if err := s.fill(item, s.certain.item(of, i), filled); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, part := range of {
			for name, property := range part.Properties {
				if _, present := value[name]; !present {
					if preset := s.defaultOf(property); preset != nil {
						value[name] = clone(*preset)
						*filled++
					}
				}
			}
		}
		if *filled > maxDefaults {
			return errors.New("too many defaults would have to be filled in: send the values")
		}
		for name, member := range value {
			if err := s.fill(member, s.certain.member(of, name), filled); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *schema) defaultOf(property *jsonschema.Schema) *any {
	for _, part := range s.certain[property] {
		if part.Default != nil {
			return part.Default
		}
	}
	return nil
}

// checkParameter refuses a path that the action's schema does not describe. Where a schema names no members, or
// expressly allows others, any name passes.
func (a *Action) checkParameter(path []string) error {
	if a.schema == nil {
		return nil
	}
	of := a.schema.possible[a.schema.root]
	for i, key := range path {
		known, others := membersOf(of)
		if of = a.schema.possible.member(of, key); of == nil && !others && !slices.Contains(known, key) {
			return fmt.Errorf("the schema of %s has no parameter %s: %s",
				a.Name, quote(strings.Join(path[:i+1], ".")), strictyaml.Suggest(key, known))
		}
	}
	return nil
}

// neededParameters names those without which the action is always invalid.
func (a *Action) neededParameters() []string {
	if a.schema == nil {
		return a.pathParameters
	}
	root := a.schema.certain[a.schema.root]
	needed := slices.Clone(a.pathParameters)
	for _, part := range root {
		needed = append(needed, part.Required...)
	}
	return slices.DeleteFunc(needed, func(name string) bool {
		return slices.ContainsFunc(a.schema.certain.member(root, name), func(s *jsonschema.Schema) bool { return s.Default != nil })
	})
}
