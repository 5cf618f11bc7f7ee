package schema

import (
	"math/big"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

func (at visit) kindAndText() (jsontree.Kind, string) {
	if at.name {
		return jsontree.String, at.value.Name()
	}
	return at.value.Kind(), at.value.Text()
}

// checkTypeAndValue checks the keywords after whose failure no other is tried.
func (c *validator) checkTypeAndValue(at visit) bool {
	s := at.schema
	if s.Types == nil && s.Const == nil && s.Enum == nil && s.Format == nil {
		return true
	}
	p := c.parts[s]
	is, text := at.kindAndText()
	if len(p.types) > 0 && !slices.Contains(p.types, is.String()) && (is != jsontree.Number || p.numberMarks&jsontree.MarkInteger == 0 || !c.isWhole(text)) {
		return c.explaining() && c.fail(&kind.Type{Got: is.String(), Want: p.types})
	}
	if s.Const != nil && !c.isAmong(at, p.constant) {
		return c.explaining() && c.fail(&kind.Const{Want: *s.Const})
	}
	if s.Enum != nil && !c.isAmong(at, p.enum) {
		return c.explaining() && c.fail(&kind.Enum{Want: s.Enum.Values})
	}
	if s.Format == nil || is != jsontree.String {
		return true
	}
	var err error
	if c.budget.Spend(20 + len(text)); s.Format.Name == "regex" {
		_, err = worklimit.ParseRegexp(c.budget, text)
	} else {
		err = s.Format.Validate(text)
	}
	return err == nil || c.fail(&kind.Format{Got: text, Want: s.Format.Name, Err: err})
}

func (c *validator) isWhole(number string) bool {
	c.budget.Spend(1 + len(number)/8)
	_, exponent := jsontree.Significand(number)
	return exponent >= 0
}

// valueSet holds the values of an enum or a const, by their keys.
type valueSet struct {
	keys  map[string]bool
	kinds [jsontree.Object + 1]bool
}

func (c *validator) isAmong(at visit, set *valueSet) bool {
	is, text := at.kindAndText()
	if !set.kinds[is] {
		return false
	}
	var buffer [64]byte
	if is < jsontree.List {
		return set.keys[string(appendScalarKey(c.budget, buffer[:0], is, text))]
	}
	return set.keys[string(appendKey(c.budget, nil, at.value))]
}

// appendKey writes bytes that are the same for two values exactly if JSON Schema takes them for equal.
func appendKey(budget *worklimit.Budget, key []byte, v jsontree.Value) []byte {
	key = appendScalarKey(budget, key, v.Kind(), v.Text())
	if v.Kind() < jsontree.List {
		return key
	}
	for _, inner := range v.All {
		if v.Kind() == jsontree.Object {
			key = appendScalarKey(budget, key, jsontree.String, inner.Name())
		}
		key = appendKey(budget, key, inner)
	}
	return append(key, ')')
}

// appendScalarKey ends with a byte that UTF-8 never holds.
func appendScalarKey(budget *worklimit.Budget, key []byte, is jsontree.Kind, text string) []byte {
	budget.Spend(2 + len(text)/16)
	if key = append(key, byte(is)); is != jsontree.Number {
		return append(append(key, text...), 0xFF)
	}
	digits, exponent := jsontree.Significand(text)
	return append(strconv.AppendInt(append(append(key, digits...), 'e'), int64(exponent), 10), 0xFF)
}

func (c *validator) checkContent(at visit, evaluated *big.Int) bool {
	switch is, text := at.kindAndText(); is {
	case jsontree.Object:
		return c.checkObject(at, evaluated)
	case jsontree.List:
		return c.checkList(at, evaluated)
	case jsontree.String:
		return c.checkString(at.schema, text)
	case jsontree.Number:
		return c.checkNumber(at.schema, text)
	default:
		return true
	}
}

func (c *validator) missing(object jsontree.Value, required []string) (missing []string) {
	for _, name := range required {
		c.budget.Spend(2 + len(name)/64)
		if _, has := object.Get(name); !has {
			if missing = append(missing, name); !c.explaining() {
				break
			}
		}
	}
	return missing
}

func (c *validator) checkObject(at visit, evaluated *big.Int) bool {
	s, object, valid := at.schema, at.value, true
	if s.MinProperties != nil && object.Len() < *s.MinProperties {
		valid = c.fail(&kind.MinProperties{Got: object.Len(), Want: *s.MinProperties})
	}
	if s.MaxProperties != nil && object.Len() > *s.MaxProperties {
		valid = c.fail(&kind.MaxProperties{Got: object.Len(), Want: *s.MaxProperties})
	}
	if missing := c.missing(object, s.Required); missing != nil {
		valid = c.explaining() && c.fail(&kind.Required{Missing: missing})
	}
	if !c.and(&valid, true) || !c.and(&valid, c.checkMembers(at, evaluated)) {
		return false
	}
	if len(s.Dependencies)+len(s.DependentSchemas)+len(s.DependentRequired) == 0 && s.PropertyNames == nil {
		return valid
	}
	for i, member := range object.All {
		name := member.Name()
		c.budget.Spend(2 + len(name)/32)
		if s.PropertyNames != nil && !c.and(&valid, c.check(visit{schema: s.PropertyNames, value: member, name: true, step: i}, nil)) {
			return false
		}
		older, _ := s.Dependencies[name].(*jsonschema.Schema)
		for _, part := range (shape{older, s.DependentSchemas[name]}) {
			if part != nil && !c.and(&valid, c.check(at.with(part), evaluated)) {
				return false
			}
		}
		required, _ := s.Dependencies[name].([]string)
		for _, required := range [][]string{required, s.DependentRequired[name]} {
			if missing := c.missing(object, required); missing != nil {
				valid = c.fail(&kind.DependentRequired{Prop: name, Missing: missing})
			}
		}
	}
	return valid
}

func (c *validator) checkMembers(at visit, evaluated *big.Int) bool {
	const mostNamed = 50
	s, valid := at.schema, true
	if len(s.Properties)+len(s.PatternProperties) == 0 && s.AdditionalProperties == nil {
		return true
	}
	var patterns []patternProperty
	if len(s.PatternProperties) > 0 {
		patterns = c.parts[s].patterns
	}
	var unknown []string
	for i, member := range at.value.All {
		c.budget.Spend(1 + len(member.Name())/32)
		inner := visit{schema: s.Properties[member.Name()], value: member, step: i}
		described := inner.schema != nil
		if described && !c.and(&valid, c.check(inner, nil)) {
			return false
		}
		for _, p := range patterns {
			if p.name.Matches(c.budget, member.Name()) {
				if described = true; !c.and(&valid, c.check(inner.with(p.schema), nil)) {
					return false
				}
			}
		}
		if rest, is := s.AdditionalProperties.(*jsonschema.Schema); is && !described && !c.and(&valid, c.check(inner.with(rest), nil)) {
			return false
		}
		if s.AdditionalProperties == false && !described && len(unknown) < mostNamed {
			if !c.explaining() {
				return false
			}
			unknown = append(unknown, member.Name())
		}
		if evaluated != nil && (described || s.AdditionalProperties != nil) {
			evaluated.SetBit(evaluated, i, 1)
		}
	}
	return (unknown == nil || c.fail(&kind.AdditionalProperties{Properties: unknown})) && valid
}

func (c *validator) checkList(at visit, evaluated *big.Int) bool {
	s, list, valid := at.schema, at.value, true
	if s.MinItems != nil && list.Len() < *s.MinItems {
		valid = c.fail(&kind.MinItems{Got: list.Len(), Want: *s.MinItems})
	}
	if s.MaxItems != nil && list.Len() > *s.MaxItems {
		valid = c.fail(&kind.MaxItems{Got: list.Len(), Want: *s.MaxItems})
	}
	leading, rest := itemParts(s)
	if s.AdditionalItems == false && rest == nil && list.Len() > len(leading) {
		valid = c.fail(&kind.AdditionalItems{Count: list.Len() - len(leading)})
	}
	if !c.and(&valid, true) || s.UniqueItems && !c.and(&valid, c.checkUnique(list)) {
		return false
	}
	for i, item := range list.All {
		part := rest
		if i < len(leading) {
			part = leading[i]
		}
		if part == nil && (evaluated == nil || s.AdditionalItems == nil) {
			break
		}
		if part != nil && !c.and(&valid, c.check(visit{schema: part, value: item, step: i}, nil)) {
			return false
		}
		if evaluated != nil {
			evaluated.SetBit(evaluated, i, 1)
		}
	}
	return (s.Contains == nil || c.checkContains(at, evaluated)) && valid
}

func (c *validator) checkUnique(list jsontree.Value) bool {
	seen := map[string]int32{}
	var key []byte
	for i, item := range list.All {
		c.budget.Spend(4)
		key = appendKey(c.budget, key[:0], item)
		if first, twice := seen[string(key)]; twice {
			return c.fail(&kind.UniqueItems{Duplicates: [2]int{int(first), i}})
		}
		seen[string(key)] = int32(i)
	}
	return true
}

func (c *validator) checkContains(at visit, evaluated *big.Int) bool {
	s := at.schema
	var matched []int
	for i, item := range at.value.All {
		if !c.checkQuietly(visit{schema: s.Contains, value: item, step: i}, nil) {
			continue
		}
		if s.MaxContains != nil && len(matched) <= *s.MaxContains || len(matched) == 0 || s.MinContains != nil && len(matched) < *s.MinContains {
			matched = append(matched, i)
		}
		if evaluated != nil && s.DraftVersion >= 2020 {
			evaluated.SetBit(evaluated, i, 1)
		}
	}
	switch {
	case s.MinContains != nil && len(matched) < *s.MinContains:
		return c.fail(&kind.MinContains{Got: matched, Want: *s.MinContains})
	case s.MinContains == nil && matched == nil:
		return c.fail(&kind.Contains{})
	case s.MaxContains != nil && len(matched) > *s.MaxContains:
		return c.fail(&kind.MaxContains{Got: matched, Want: *s.MaxContains})
	}
	return true
}

func (c *validator) checkString(s *jsonschema.Schema, text string) bool {
	valid := true
	if s.MinLength != nil || s.MaxLength != nil {
		c.budget.Spend(len(text) / 16)
		length := utf8.RuneCountInString(text)
		if s.MinLength != nil && length < *s.MinLength {
			valid = c.fail(&kind.MinLength{Got: length, Want: *s.MinLength})
		}
		if s.MaxLength != nil && length > *s.MaxLength {
			valid = c.fail(&kind.MaxLength{Got: length, Want: *s.MaxLength})
		}
	}
	if s.Pattern != nil && c.and(&valid, true) && !c.parts[s].pattern.Matches(c.budget, text) {
		return c.fail(&kind.Pattern{Got: text, Want: s.Pattern.String()})
	}
	return valid
}

func (c *validator) checkNumber(s *jsonschema.Schema, text string) bool {
	bits := 0
	for _, bound := range [...]*big.Rat{s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum, s.MultipleOf} {
		if bound != nil {
			bits += 32 + bound.Num().BitLen() + bound.Denom().BitLen()
		}
	}
	if bits == 0 {
		return true
	}
	n, valid := new(big.Rat), true
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		c.budget.Spend(bits / 8)
		n.SetInt64(whole)
	} else {
		_, exponent := jsontree.Significand(text)
		c.budget.Spend(bits/8 + 2*len(text) + max(exponent, -exponent))
		n.SetString(text)
	}
	if s.Minimum != nil && n.Cmp(s.Minimum) < 0 {
		valid = c.fail(&kind.Minimum{Got: n, Want: s.Minimum})
	}
	if s.Maximum != nil && n.Cmp(s.Maximum) > 0 {
		valid = c.fail(&kind.Maximum{Got: n, Want: s.Maximum})
	}
	if s.ExclusiveMinimum != nil && n.Cmp(s.ExclusiveMinimum) <= 0 {
		valid = c.fail(&kind.ExclusiveMinimum{Got: n, Want: s.ExclusiveMinimum})
	}
	if s.ExclusiveMaximum != nil && n.Cmp(s.ExclusiveMaximum) >= 0 {
		valid = c.fail(&kind.ExclusiveMaximum{Got: n, Want: s.ExclusiveMaximum})
	}
	if s.MultipleOf != nil && !new(big.Rat).Quo(n, s.MultipleOf).IsInt() {
		valid = c.fail(&kind.MultipleOf{Got: n, Want: s.MultipleOf})
	}
	return valid
}
