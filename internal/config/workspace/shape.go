package workspace

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// shape is the schemas that describe one value.
type shape []*jsonschema.Schema

// shapes gives each part of a schema the parts that apply with it, itself included.
type shapes struct {
	of     map[*jsonschema.Schema]shape
	parts  map[*jsonschema.Schema]*schemaPart
	budget *worklimit.Budget
}

// schema is a compiled JSON Schema, with what is needed to walk it beside a value.
type schema struct {
	root  *jsonschema.Schema
	parts map[*jsonschema.Schema]*schemaPart
	// certain follows $ref and allOf. possible also follows the branches that only may apply.
	certain, possible shapes
	// parameters holds the names of the root's members, sorted.
	parameters []string
	// dynamic says that some reference depends on the way by which it is reached.
	hasDefaults, dynamic bool
	// budget is nil but in a copy from [schema.within].
	budget *worklimit.Budget
}

// within returns the schema for one computation, whose walks spend from the budget.
func (s *schema) within(budget *worklimit.Budget) *schema {
	bound := *s
	bound.budget, bound.certain.budget, bound.possible.budget = budget, budget, budget
	return &bound
}

func newSchema(budget *worklimit.Budget, root *jsonschema.Schema) *schema {
	parts := map[*jsonschema.Schema]*schemaPart{}
	s := &schema{root: root, parts: parts,
		certain: shapes{of: map[*jsonschema.Schema]shape{}, parts: parts}, possible: shapes{of: map[*jsonschema.Schema]shape{}, parts: parts}}
	reach(budget, root, func(part *jsonschema.Schema) shape {
		parts[part] = newSchemaPart(budget, part)
		s.dynamic = s.dynamic || part.DynamicRef != nil || part.RecursiveRef != nil
		return parts[part].inner(part)
	})
	described := reach(budget, root, allParts)
	for _, part := range described {
		s.certain.of[part], s.possible.of[part] = reach(budget, part, certainParts), reach(budget, part, possibleParts)
		s.hasDefaults = s.hasDefaults || part.Default != nil
	}
	s.parameters, _ = membersOf(budget, s.possible.of[root])
	for _, part := range described {
		for _, name := range names(part.Properties) {
			of := s.certain.of[part.Properties[name]]
			if i := slices.IndexFunc(of, func(s *jsonschema.Schema) bool { return s.Default != nil }); i >= 0 {
				parts[part].presets = append(parts[part].presets, preset{name, *parts[of[i]].preset})
			}
		}
	}
	return s
}

func reach(budget *worklimit.Budget, start *jsonschema.Schema, next func(*jsonschema.Schema) shape) shape {
	found, seen := shape{start}, map[*jsonschema.Schema]bool{start: true, nil: true}
	for i := 0; i < len(found); i++ {
		more := next(found[i])
		budget.Spend(10 + 2*len(more))
		for _, part := range more {
			if !seen[part] {
				seen[part], found = true, append(found, part)
			}
		}
	}
	return found
}

func certainParts(s *jsonschema.Schema) shape { return append(shape{s.Ref}, s.AllOf...) }

func possibleParts(s *jsonschema.Schema) shape {
	parts := slices.Concat(certainParts(s), s.AnyOf, s.OneOf, shape{s.Then, s.Else})
	for _, name := range names(s.DependentSchemas) {
		parts = append(parts, s.DependentSchemas[name])
	}
	return parts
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
	if all.budget.Spend(1); to == nil {
		return all.of[part]
	}
	all.budget.SpendEach(len(all.of[part]), 1+len(to)/8)
	had := to
	to = slices.Clip(to)
	for _, more := range all.of[part] {
		if !slices.Contains(had, more) {
			to = append(to, more)
		}
	}
	return to
}

func (all shapes) member(of shape, key string) shape {
	var found shape
	for _, s := range of {
		all.budget.Spend(len(key) / 32)
		part, described := s.Properties[key]
		if found = all.add(found, part); len(s.PatternProperties) > 0 {
			for _, p := range all.parts[s].patterns {
				if p.name.Matches(all.budget, key) {
					found, described = all.add(found, p.schema), true
				}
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

// checkParameter refuses a path that the action's schema does not describe. Where a schema names no members, or
// expressly allows others, any name passes.
func (a *Action) checkParameter(budget *worklimit.Budget, path []string) error {
	if a.schema == nil {
		return nil
	}
	s := a.schema.within(budget)
	of := s.possible.of[s.root]
	for i, key := range path {
		parent := of
		if of = s.possible.member(parent, key); of == nil && !allowsOthers(parent) && !s.names(parent, key) {
			return &unknownParameter{a, parent, path[:i+1]}
		}
	}
	return nil
}

// unknownParameter looks for a near name only if it is shown.
type unknownParameter struct {
	action *Action
	parent shape
	path   []string
}

func (e *unknownParameter) Error() string {
	known, _ := membersOf(nil, e.parent)
	return fmt.Sprintf("the schema of %s has no parameter %s: %s",
		e.action.Name, quote(strings.Join(e.path, ".")), strictyaml.Suggest(e.path[len(e.path)-1], known))
}

// checkParameter reports a parameter that the action lacks.
func (l *loader) checkParameter(a *Action, n *node, name string) {
	l.check(n, func() error { return a.checkParameter(l.budget, []string{name}) })
}

// names reports whether some of the schemas name a member.
func (s *schema) names(of shape, name string) bool {
	return slices.ContainsFunc(of, func(part *jsonschema.Schema) bool {
		s.budget.Spend(1 + len(part.Required)/8)
		return part.Properties[name] != nil || slices.Contains(part.Required, name)
	})
}

// neededParameters names those without which the action is always invalid.
func (a *Action) neededParameters(budget *worklimit.Budget) []string {
	if a.schema == nil {
		return a.pathParameters
	}
	s := a.schema.within(budget)
	root := s.certain.of[s.root]
	needed := slices.Clone(a.pathParameters)
	for _, part := range root {
		needed = append(needed, part.Required...)
	}
	return slices.DeleteFunc(needed, func(name string) bool {
		return slices.ContainsFunc(s.certain.member(root, name), func(part *jsonschema.Schema) bool { return part.Default != nil })
	})
}
