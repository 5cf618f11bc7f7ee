package schema

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

// A few references can stand for a vast schema, so there are limits on how many are followed, and on their bytes.
const maxFollowed, maxFollowedBytes = 1000, 4 << 20

var (
	// rootKeywords can stay at the root of a tool's schema.
	rootKeywords = strings.Fields(`$schema $comment title default deprecated readOnly writeOnly examples minProperties maxProperties`)
	// ruleKeywords cannot: model APIs refuse them there, or they would have to change with the properties.
	ruleKeywords = strings.Fields(`anyOf oneOf not enum const if then else dependentRequired dependentSchemas propertyNames unevaluatedProperties`)
	// linkedKeywords take their meaning from those beside them.
	linkedKeywords = slices.Concat(schemaMapKeywords, subschemaKeywords, strings.Fields(`$ref minContains maxContains`))
)

// flatSchema describes an object without combining schemas. It allows all that the schemas it was made from allow.
type flatSchema struct {
	properties map[string]keywords
	required   []string
	// others is the additionalProperties, and patterns the patternProperties. Either may be nil.
	others, patterns any
	// rest holds the description and the rootKeywords.
	rest keywords
	// rules are the schemas that the fields above do not fully express.
	rules []any
}

// closed reports whether only the properties are allowed.
func (s flatSchema) closed() bool { return s.others == false && s.patterns == nil }

type flattener struct {
	targets         map[string]keywords
	followed, bytes int
	err             error
	budget          *worklimit.Budget
}

// flatten takes a portable schema.
func (f *flattener) flatten(s keywords) flatSchema {
	flat := flatSchema{properties: map[string]keywords{}, rest: keywords{}, others: s["additionalProperties"], patterns: s["patternProperties"]}
	for name, property := range asKeywords(s["properties"]) {
		flat.properties[name] = asKeywords(property)
	}
	for _, name := range asList(s["required"]) {
		if name, ok := name.(string); ok {
			flat.required = append(flat.required, name)
		}
	}
	rule := keywords{}
	for key, value := range s {
		if slices.Contains(ruleKeywords, key) {
			rule[key] = value
		} else if key == "description" || slices.Contains(rootKeywords, key) || strings.HasPrefix(key, "x-") {
			flat.rest[key] = value
		}
	}
	if len(rule) > 0 {
		flat.rules = []any{rule}
	}
	if ref, ok := s["$ref"].(string); ok {
		f.and(&flat, f.follow(ref))
	}
	for _, part := range asList(s["allOf"]) {
		f.and(&flat, f.flatten(asKeywords(part)))
	}
	choices := [][]any{asList(s["anyOf"]), asList(s["oneOf"])}
	if s["if"] != nil {
		choices = append(choices, []any{s["then"], s["else"]})
	}
	for _, name := range names(asKeywords(s["dependentSchemas"])) {
		choices = append(choices, []any{asKeywords(s["dependentSchemas"])[name], nil})
	}
	for _, choice := range choices {
		f.and(&flat, f.either(choice))
	}
	return flat
}

func (f *flattener) follow(ref string) flatSchema {
	if f.err != nil {
		return flatSchema{}
	}
	text, err := jsontree.Encode(f.targets[ref])
	if f.followed, f.bytes = f.followed+1, f.bytes+len(text); err != nil || f.followed > maxFollowed || f.bytes > maxFollowedBytes {
		f.err = errors.New("the references at the root of its schema go round in a circle, or are too many")
		return flatSchema{}
	}
	f.budget.Spend(len(text))
	return f.flatten(f.targets[ref])
}

// and adds a schema that holds as well.
func (f *flattener) and(s *flatSchema, other flatSchema) {
	f.budget.Spend(len(s.properties) + len(other.properties) + jsontree.Steps(other.rest) + descriptionSize(s.rest)/32)
	f.budget.SpendEach(len(s.required)+len(other.required), 2*len(other.required))
	f.budget.SpendEach(len(s.rules)+len(other.rules), jsontree.Steps(other.rules))
	for name, property := range other.properties {
		if own := s.properties[name]; own != nil {
			f.budget.Spend(jsontree.Steps(own) + jsontree.Steps(property))
			s.properties[name] = intersect(own, property)
		} else if !s.closed() {
			s.properties[name] = property
		}
	}
	if other.closed() {
		maps.DeleteFunc(s.properties, func(name string, _ keywords) bool { return other.properties[name] == nil })
	}
	if other.closed() || s.others == nil && s.patterns == nil {
		s.others, s.patterns = other.others, other.patterns
	}
	s.required, s.rules = appendNew(s.required, other.required...), appendNew(s.rules, other.rules...)
	addDescription(s.rest, other.rest["description"])
	for key, value := range other.rest {
		if _, has := s.rest[key]; !has && key != "description" {
			s.rest[key] = value
		}
	}
}

// either returns what holds whichever of the schemas does. A nil among them allows anything.
func (f *flattener) either(choice []any) flatSchema {
	var branches []flatSchema
	for _, branch := range choice {
		if types := asList(asKeywords(branch)["type"]); types == nil || slices.Contains(types, "object") {
			branches = append(branches, f.flatten(asKeywords(branch)))
		}
	}
	if len(branches) == 0 {
		return flatSchema{}
	}
	flat := flatSchema{properties: map[string]keywords{}, required: slices.Clone(branches[0].required), others: false}
	forms, open, namedByOpen := map[string][]keywords{}, 0, map[string]int{}
	for _, branch := range branches {
		f.budget.SpendEach(len(flat.required), 1+len(branch.required)/8)
		flat.required = slices.DeleteFunc(flat.required, func(name string) bool { return !slices.Contains(branch.required, name) })
		if !branch.closed() {
			flat.others, open = nil, open+1
		}
		for name, property := range branch.properties {
			// It is compared with each of the others here, and again in their union.
			f.budget.SpendEach(1+len(forms[name]), 2*jsontree.Steps(property))
			if forms[name] = appendNew(forms[name], property); !branch.closed() {
				namedByOpen[name]++
			}
		}
	}
	for name, its := range forms {
		if namedByOpen[name] < open {
			// A branch that does not name it lets it be anything. The other forms stay, as a guide.
			its = appendNew(its, keywords{})
		}
		flat.properties[name] = union(its)
	}
	return flat
}

func union(forms []keywords) keywords {
	if len(forms) == 1 {
		return forms[0]
	}
	s := keywords{}
	for _, form := range forms {
		addDescription(s, form["description"])
		form = maps.Clone(form)
		delete(form, "description")
		s["anyOf"] = appendNew(asList(s["anyOf"]), any(form))
	}
	return s
}

// intersect returns the schema of a value that must fit both. Keywords that cannot be merged go in its allOf.
func intersect(a, b keywords) keywords {
	if reflect.DeepEqual(a, b) {
		return a
	}
	both, apart := maps.Clone(a), keywords{}
	linked := slices.ContainsFunc(linkedKeywords, func(key string) bool { return a[key] != nil })
	for key, value := range b {
		own, has := a[key]
		switch {
		case key == "description":
			addDescription(both, value)
		case linked && slices.Contains(linkedKeywords, key):
			apart[key] = value
		case !has:
			both[key] = value
		case strings.HasPrefix(key, "min"), key == "exclusiveMinimum":
			both[key] = slices.MaxFunc([]any{own, value}, compareNumbers)
		case strings.HasPrefix(key, "max"), key == "exclusiveMaximum":
			both[key] = slices.MinFunc([]any{own, value}, compareNumbers)
		case !reflect.DeepEqual(own, value) && !slices.Contains(rootKeywords, key):
			apart[key] = value
		}
	}
	if len(apart) > 0 {
		both["allOf"] = appendNew(slices.Clone(asList(both["allOf"])), any(apart))
	}
	return both
}

// compareNumbers may round, since either of two bounds holds.
func compareNumbers(a, b any) int {
	rounded := func(value any) float64 {
		n, _ := value.(jsontree.RawNumber)
		f, _ := n.Float64()
		return f
	}
	return cmp.Compare(rounded(a), rounded(b))
}

func appendNew[T any](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.ContainsFunc(list, func(has T) bool { return reflect.DeepEqual(has, item) }) {
			list = append(list, item)
		}
	}
	return list
}

// schema writes the root of a tool's schema, with the rules in its description for the model to read.
func (s flatSchema) schema() (keywords, error) {
	root, properties := maps.Clone(s.rest), keywords{}
	for name, property := range s.properties {
		properties[name] = property
	}
	// Clients refuse a root without its type, and OpenAI's API one without properties.
	root["type"], root["properties"] = "object", properties
	for _, name := range s.required {
		root["required"] = append(asList(root["required"]), name)
	}
	if s.patterns != nil {
		root["patternProperties"] = s.patterns
	}
	if s.others != nil {
		root["additionalProperties"] = s.others
	}
	for _, rule := range s.rules {
		text, err := jsontree.Encode(rule)
		if err != nil {
			return nil, err
		}
		addDescription(root, "The arguments must also fit this JSON Schema: "+string(text))
	}
	return root, nil
}
