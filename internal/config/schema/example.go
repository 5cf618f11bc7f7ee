package schema

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

// exampleValues bounds an example, since a schema can require itself.
const exampleValues = 100

// Example makes up the required parameters, with the given address wherever the format is email.
func (s *Schema) Example(budget *worklimit.Budget, address string) map[string]any {
	object := map[string]any{}
	if s != nil {
		// A schema that is too much to walk gives no example.
		_ = worklimit.Do(func() error {
			object = (&exampleMaker{s.withBudget(budget), address, exampleValues}).object(s.certain.of[s.root])
			return nil
		})
	}
	return object
}

type exampleMaker struct {
	*Schema
	address string
	left    int
}

func (m *exampleMaker) object(parts shape) map[string]any {
	object := map[string]any{}
	for _, part := range parts {
		for _, name := range part.Required {
			var member shape
			for _, other := range parts {
				member = m.certain.add(member, other.Properties[name])
			}
			object[name] = m.value(member)
		}
	}
	return object
}

func (m *exampleMaker) value(parts shape) any {
	if m.left--; m.left < 0 {
		return nil
	}
	var (
		types         []string
		least, length = 1.0, 0
		text          = "example"
	)
	for _, part := range parts {
		switch {
		case part.Const != nil:
			return *part.Const
		case len(part.Examples) > 0:
			return part.Examples[0]
		case part.Default != nil:
			return *part.Default
		case part.Enum != nil && len(part.Enum.Values) > 0:
			return part.Enum.Values[0]
		case part.Format != nil && part.Format.Name == "email":
			text = m.address
		}
		if part.Types != nil {
			types = part.Types.ToStrings()
		} else if branches := slices.Concat(part.AnyOf, part.OneOf); len(branches) > 0 && types == nil {
			return m.value(m.certain.of[branches[0]])
		}
		if part.Minimum != nil {
			least, _ = part.Minimum.Float64()
			least = max(math.Ceil(least), 1)
		}
		if part.MinLength != nil {
			length = min(*part.MinLength, exampleValues)
		}
	}
	switch has := func(name string) bool { return slices.Contains(types, name) }; {
	case has("string") || types == nil:
		return text + strings.Repeat("x", max(length-len(text), 0))
	case has("integer") || has("number"):
		return jsontree.RawNumber(strconv.FormatFloat(least, 'f', -1, 64))
	case has("object"):
		return m.object(parts)
	case has("array"):
		var item shape
		for _, part := range parts {
			_, rest := itemParts(part)
			item = m.certain.add(item, rest)
		}
		return []any{m.value(item)}
	default:
		return false
	}
}
