package schema

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
)

// shape is the schemas that describe one value.
type shape []*jsonschema.Schema

// shapes gives each part of a schema the parts that apply with it, itself included.
type shapes struct {
	of     map[*jsonschema.Schema]shape
	parts  map[*jsonschema.Schema]*partInfo
	budget *worklimit.Budget
}

func reachable(budget *worklimit.Budget, start *jsonschema.Schema, next func(*jsonschema.Schema) shape) shape {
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
