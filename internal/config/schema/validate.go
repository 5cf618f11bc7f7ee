package schema

import (
	"errors"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

const (
	// maxSchemaNesting bounds the stack, which holds a frame for each subschema that has been entered.
	maxSchemaNesting = 2000
	// A result is cached if it took more than worthCaching steps.
	worthCaching, maxCached = 64, 10_000
	maxCauses               = 32
)

// validator checks a value against a compiled schema, with the library's results and messages. The library's own validator
// cannot be stopped, tries a recursive oneOf afresh at each level, and keeps every error.
type validator struct {
	*Schema
	scope []visit
	// cache holds the results of references, which are the only way to meet a schema and a value twice.
	cache  map[visit]outcome
	cycles int
	// quiet says that only yes or no is wanted.
	quiet  bool
	causes []*jsonschema.ValidationError
	// alternatives counts the causes that lie within an anyOf or oneOf of the root.
	alternatives int
}

type visit struct {
	schema *jsonschema.Schema
	value  jsontree.Value
	// name says that the value's name is checked in its place, and step is its index in what holds it.
	name bool
	step int
}

type outcome struct {
	valid, explained bool
	evaluated        *big.Int
}

// validate returns nil, or an error that names the fields. It spends from the schema's budget.
func (s *Schema) validate(part *jsonschema.Schema, value jsontree.Value) error {
	const mostShown = 3
	c := validator{Schema: s, scope: make([]visit, 0, 8)}
	if c.check(visit{schema: part, value: value}, nil) {
		return nil
	}
	slices.SortStableFunc(c.causes, func(a, b *jsonschema.ValidationError) int {
		return slices.Compare(a.InstanceLocation, b.InstanceLocation)
	})
	var reasons []string
	for _, cause := range c.causes[:min(len(c.causes), mostShown)] {
		reasons = append(reasons, explain(cause))
	}
	if len(reasons) > 1 && c.alternatives == len(c.causes) {
		return errors.New("they fit none of the schema's alternatives, of which one is enough: " + strings.Join(reasons, "; "))
	}
	return errors.New(strings.Join(reasons, "; "))
}

func (c *validator) explaining() bool { return !c.quiet && len(c.causes) < maxCauses }

// fail notes a cause at the current value, and returns false.
func (c *validator) fail(cause jsonschema.ErrorKind) bool {
	if !c.explaining() {
		return false
	}
	var path []string
	for i, at := range c.scope[1:] {
		switch parent := c.scope[i].value; {
		case parent == at.value:
		case parent.Kind() == jsontree.List:
			path = append(path, strconv.Itoa(at.step))
		default:
			path = append(path, at.value.Name())
		}
	}
	c.causes = append(c.causes, &jsonschema.ValidationError{InstanceLocation: path, ErrorKind: cause})
	return false
}

// with is a visit to the same value.
func (at visit) with(s *jsonschema.Schema) visit {
	at.schema = s
	return at
}

// check sets, in evaluated, the bit of each member or item that a valid value's schema covered. It may be nil.
func (c *validator) check(at visit, evaluated *big.Int) bool {
	c.budget.Spend(2)
	if len(c.scope) == maxSchemaNesting {
		worklimit.Stop("it is nested deeper than the limit of %d subschemas", maxSchemaNesting)
	}
	c.scope = append(c.scope, at)
	var own *big.Int
	if s := at.schema; !at.name && (evaluated != nil || s.UnevaluatedProperties != nil || s.UnevaluatedItems != nil) {
		c.budget.Spend(2 + at.value.Len()/4)
		own = new(big.Int)
	}
	valid := c.checkKeywords(at, own)
	if valid && evaluated != nil {
		evaluated.Or(evaluated, own)
	}
	c.scope = c.scope[:len(c.scope)-1]
	return valid
}

func (c *validator) checkQuietly(at visit, evaluated *big.Int) bool {
	was := c.quiet
	c.quiet = true
	valid := c.check(at, evaluated)
	c.quiet = was
	return valid
}

// and adds a result to those so far, and reports whether to go on.
func (c *validator) and(valid *bool, also bool) bool {
	*valid = *valid && also
	return *valid || c.explaining()
}

func (c *validator) checkKeywords(at visit, evaluated *big.Int) bool {
	s, valid := at.schema, true
	if s.Bool != nil {
		return *s.Bool || c.fail(&kind.FalseSchema{})
	}
	for i := len(c.scope) - 2; i >= 0 && c.scope[i].value == at.value && c.scope[i].name == at.name; i-- {
		if c.budget.Spend(i & 1); c.scope[i].schema == s {
			c.cycles++
			return c.fail(&kind.RefCycle{URL: s.Location, KeywordLocation1: c.scope[len(c.scope)-2].schema.Location, KeywordLocation2: s.Location})
		}
	}
	if !c.checkTypeAndValue(at) {
		return false
	}
	if s.Ref != nil && (!c.and(&valid, c.follow(at.with(s.Ref), evaluated)) || s.DraftVersion < 2019) {
		return valid
	}
	if !c.and(&valid, c.checkContent(at, evaluated)) {
		return false
	}
	if target := c.dynamicTarget(s); target != nil && !c.and(&valid, c.check(at.with(target), evaluated)) {
		return false
	}
	return c.and(&valid, c.checkCombinations(at, evaluated)) && c.checkUnevaluated(at, evaluated) && valid
}

func (c *validator) follow(at visit, evaluated *big.Int) bool {
	if at.value.Len() == 0 || c.dynamic || c.budget == nil {
		return c.check(at, evaluated)
	}
	known, found := c.cache[at]
	if !found || known.valid && evaluated != nil && known.evaluated == nil || !known.valid && !known.explained && c.explaining() {
		left, cycles := c.budget.Left(), c.cycles
		if known = (outcome{explained: c.explaining()}); evaluated != nil {
			known.evaluated = new(big.Int)
		}
		known.valid = c.check(at, known.evaluated)
		if left-c.budget.Left() > worthCaching && cycles == c.cycles {
			if c.cache == nil || len(c.cache) == maxCached {
				c.cache = map[visit]outcome{}
			}
			c.cache[at] = known
		}
	}
	if known.valid && evaluated != nil {
		c.budget.Spend(at.value.Len() / 64)
		evaluated.Or(evaluated, known.evaluated)
	}
	return known.valid
}

// dynamicTarget resolves $dynamicRef and $recursiveRef, in which the outermost anchor wins. It is nil for neither.
func (c *validator) dynamicTarget(s *jsonschema.Schema) (target *jsonschema.Schema) {
	anchor := ""
	if ref := s.DynamicRef; ref != nil {
		if target, anchor = ref.Ref, ref.Anchor; anchor == "" || target.DynamicAnchor != anchor {
			return target
		}
	} else if target = s.RecursiveRef; target == nil || !target.RecursiveAnchor {
		return target
	}
	for _, outer := range c.scope {
		c.budget.Spend(1)
		resource := c.parts[outer.schema].resource
		if anchor == "" && resource.RecursiveAnchor {
			return outer.schema
		} else if found := c.parts[resource].anchors[anchor]; found != nil {
			return found
		}
	}
	return target
}

func (c *validator) checkCombinations(at visit, evaluated *big.Int) bool {
	s, valid := at.schema, true
	if s.Not != nil && c.checkQuietly(at.with(s.Not), evaluated) && !c.and(&valid, c.fail(&kind.Not{})) {
		return false
	}
	for _, part := range s.AllOf {
		if !c.and(&valid, c.check(at.with(part), evaluated)) {
			return false
		}
	}
	if !c.and(&valid, c.checkAlternatives(at, s.AnyOf, false, evaluated)) || !c.and(&valid, c.checkAlternatives(at, s.OneOf, true, evaluated)) {
		return false
	}
	if s.If == nil {
		return valid
	}
	branch := s.Else
	if c.checkQuietly(at.with(s.If), evaluated) {
		branch = s.Then
	}
	return (branch == nil || c.check(at.with(branch), evaluated)) && valid
}

func (c *validator) checkAlternatives(at visit, branches shape, onlyOne bool, evaluated *big.Int) bool {
	matched := -1
	for i, branch := range branches {
		switch {
		case !c.checkQuietly(at.with(branch), evaluated):
		case onlyOne && matched >= 0:
			return c.fail(&kind.OneOf{Subschemas: []int{matched, i}})
		case !onlyOne && evaluated == nil:
			return true
		default:
			matched = i
		}
	}
	if matched >= 0 || len(branches) == 0 {
		return true
	}
	before := len(c.causes)
	for _, branch := range branches {
		if c.explaining() {
			c.check(at.with(branch), nil)
		}
	}
	if len(c.scope) == 1 {
		c.alternatives = len(c.causes) - before
	}
	return false
}

func (c *validator) checkUnevaluated(at visit, evaluated *big.Int) bool {
	rest, valid := at.schema.UnevaluatedItems, true
	if at.value.Kind() == jsontree.Object {
		rest = at.schema.UnevaluatedProperties
	}
	if rest == nil || at.name {
		return true
	}
	for i, inner := range at.value.All {
		if evaluated.Bit(i) == 0 && !c.and(&valid, c.check(visit{schema: rest, value: inner, step: i}, nil)) {
			return false
		}
		evaluated.SetBit(evaluated, i, 1)
	}
	return valid
}
