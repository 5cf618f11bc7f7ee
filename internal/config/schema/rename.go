package schema

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// TopLevel returns a schema, and those written within it that describe the same object.
func TopLevel(schema *strictyaml.Node) (all []*strictyaml.Node) {
	if schema == nil {
		return nil
	}
	for _, item := range schema.Items {
		all = append(all, TopLevel(item)...)
	}
	if schema.Kind == strictyaml.Mapping {
		all = append(all, schema)
	}
	for _, field := range schema.Fields {
		switch field.Key.Text {
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else":
			all = append(all, TopLevel(field.Value)...)
		case "dependentSchemas", "dependencies":
			for _, dependent := range field.Value.Fields {
				all = append(all, TopLevel(dependent.Value)...)
			}
		}
	}
	return all
}

// RenameProperties returns a copy of an object's schema in which its members have new names. exact says that the copy
// checks all that the original did.
func RenameProperties(original *strictyaml.Node, names map[string]string) (schema *strictyaml.Node, exact bool) {
	schema, exact = copyNode(original), true
	rename := func(all ...*node) {
		for _, n := range all {
			if name, renamed := names[n.Text]; renamed && n.Kind == strictyaml.Scalar {
				n.Text, n.Quoted = name, true
			}
		}
	}
	for _, s := range TopLevel(schema) {
		for _, field := range s.Fields {
			switch field.Key.Text {
			case "required":
				rename(field.Value.Items...)
			case "properties", "dependentRequired", "dependentSchemas", "dependencies":
				for _, member := range field.Value.Fields {
					rename(member.Key)
					rename(member.Value.Items...)
				}
			case "$ref", "$dynamicRef", "patternProperties", "propertyNames", "const", "enum":
				exact = false
			}
		}
	}
	return schema, followRenames(schema, names) && exact
}

// followRenames corrects the references to renamed properties. It reports whether there is none to the whole schema,
// which would carry the new names to where nothing maps them back.
func followRenames(schema *node, names map[string]string) bool {
	exact := true
	schema.Walk(func(n *node) {
		if ref := n.Get("$ref"); ref != nil {
			exact = exact && ref.Text != "#"
			rest, found := strings.CutPrefix(ref.Text, "#/properties/")
			step, _, _ := strings.Cut(rest, "/")
			unescaped, _ := url.PathUnescape(step)
			if name, renamed := names[jsontext.Pointer("/"+cmp.Or(unescaped, step)).LastToken()]; found && renamed {
				ref.Text = "#" + string(jsontext.Pointer("/properties").AppendToken(name)) + rest[len(step):]
			}
		}
	})
	return exact
}

func copyNode(n *node) *node {
	copied := *n
	copied.Items, copied.Fields = slices.Clone(n.Items), slices.Clone(n.Fields)
	for i, item := range n.Items {
		copied.Items[i] = copyNode(item)
	}
	for i, field := range n.Fields {
		copied.Fields[i] = strictyaml.Field{Key: copyNode(field.Key), Value: copyNode(field.Value)}
	}
	return &copied
}
