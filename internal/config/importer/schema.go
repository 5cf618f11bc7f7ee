package importer

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	schemas "github.com/countersign-gate/countersign/internal/config/schema"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// walk visits a schema and then, as the visit left them, the schemas within it.
func walk(schema *node, visit func(*node)) {
	for _, item := range schema.Elements() {
		walk(item, visit)
	}
	if !is(schema, strictyaml.Mapping) {
		return
	}
	visit(schema)
	for _, f := range schema.Fields {
		switch _, holdsSchemas, namesSchemas := schemas.Keyword(f.Key.Text); {
		case holdsSchemas:
			walk(f.Value, visit)
		case namesSchemas:
			for _, named := range f.Value.Fields {
				walk(named.Value, visit)
			}
		}
	}
}

// normalise returns a schema as the loader takes it, and a sentence for each kind of change that a reader should know of.
func normalise(original *node, keepDefaults bool) (schema *node, notes []string) {
	schema = typedCopy(original)
	if !is(schema, strictyaml.Mapping) {
		return schema, nil
	}
	noted, unknown := map[string]bool{}, map[string]bool{}
	draft := textOf(schema.Get("$schema"))
	if strings.Contains(draft, "draft-04") || strings.Contains(draft, "draft-06") {
		draft = "http://json-schema.org/draft-07/schema#"
		put(schema, "$schema", text(draft))
		noted["The schema is read as draft-07."] = true
	} else if strings.Contains(draft, "2019-09") {
		drop(schema, "$schema")
		noted["The schema is read as 2020-12."] = true
	}
	rewriteCustomRefs(schema)
	walk(schema, func(s *node) {
		// The TypeScript SDK refuses a whole list of tools for one property whose schema is not an object.
		for i, property := range s.Get("properties").Entries() {
			if isTrue(property.Value) {
				s.Get("properties").Fields[i].Value = mapping()
			}
		}
		upgradeDraft(s, !strings.Contains(draft, "draft-07"))
		for _, f := range slices.Clone(s.Fields) {
			key := f.Key.Text
			switch known, _, _ := schemas.Keyword(key); {
			case !known:
				unknown[quote(key)] = true
			case key == "default" && !keepDefaults:
				noted["Defaults are written x-default, so the gateway does not add them to a call."] = true
			case key == "pattern" && !compiles(f.Value.Text):
				noted["A pattern that is not RE2 is written x-pattern, and only the service checks it."] = true
			case f.Value.Kind == strictyaml.Null && key != "const" && key != "default" && !strings.HasPrefix(key, "x-"):
				// Some servers write an empty list or mapping as null.
				drop(s, key)
				continue
			default:
				continue
			}
			for s.Get(key) != nil {
				key = "x-" + key
			}
			f.Key.Text = key
		}
	})
	notes = slices.Sorted(maps.Keys(noted))
	if len(unknown) > 0 {
		notes = append(notes, "Keywords that JSON Schema lacks are written with x-, and check nothing: "+
			strings.Join(slices.Sorted(maps.Keys(unknown)), ", ")+".")
	}
	return schema, notes
}

func compiles(pattern string) bool {
	_, err := regexp.Compile(pattern)
	return err == nil
}

// rewriteCustomRefs rewrites references such as #/components/…, whose keyword is about to get the x- prefix.
func rewriteCustomRefs(schema *node) {
	schema.Walk(func(n *node) {
		if ref := n.Get("$ref"); strings.HasPrefix(textOf(ref), "#/") {
			first, _, _ := strings.Cut(ref.Text[2:], "/")
			if known, _, _ := schemas.Keyword(first); !known && schema.Get(first) != nil && schema.Get("x-"+first) == nil {
				ref.Text = "#/x-" + ref.Text[2:]
			}
		}
	})
}

// upgradeDraft rewrites the keywords of older drafts that the newer ones refuse.
func upgradeDraft(s *node, to2020 bool) {
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if isTrue(s.Get(flag)) && s.Get(bound) != nil {
			put(s, flag, s.Get(bound))
			drop(s, bound)
		} else if isTrue(s.Get(flag)) || isFalse(s.Get(flag)) {
			drop(s, flag)
		}
	}
	if tuple := s.Get("items"); to2020 && is(tuple, strictyaml.List) {
		rest := s.Get("additionalItems")
		drop(s, "items", "additionalItems")
		if put(s, "prefixItems", tuple); rest != nil {
			put(s, "items", rest)
		}
	}
}
