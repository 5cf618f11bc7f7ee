package web

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/evaluate/card"
)

// boxKind says how a value is typed.
type boxKind string

const (
	textBox  boxKind = "text"
	jsonBox  boxKind = "json"
	moneyBox boxKind = "money"
)

// box edits the parameter at a path, or with no path all of them.
type box struct {
	Kind  boxKind
	Value string
	// Unit says what an amount is counted in.
	Unit string
	path []string
}

// Name holds the kind and the path, so that a value means the same whatever has happened to the request since.
func (b box) Name() string {
	name := string(b.Kind) + ":"
	for _, part := range b.path {
		name += "/" + url.PathEscape(part)
	}
	return name
}

func parseBoxName(name string) (b box, isBox bool) {
	kind, path, isBox := strings.Cut(name, ":")
	b.Kind = boxKind(kind)
	for _, part := range strings.Split(path, "/")[1:] {
		part, _ = url.PathUnescape(part)
		b.path = append(b.path, part)
	}
	return b, isBox
}

// Label names the parameter.
func (b box) Label() string {
	if b.path == nil {
		return "All parameters, as JSON"
	}
	return strings.Join(b.path, ".")
}

// Rows is the height of its box.
func (b box) Rows() int { return min(strings.Count(b.Value, "\n")+1+len(b.Value)/70, 16) }

func withValueAt(object jsontext.Value, path []string, value jsontext.Value) (_ jsontext.Value, err error) {
	if len(path) == 0 {
		return value, nil
	}
	members := action.Members(object)
	if members[path[0]], err = withValueAt(members[path[0]], path[1:], value); err != nil {
		return nil, err
	}
	return action.Object(members)
}

// boxesFor gives each parameter a box. It opens the objects on the way to the amount, so that this has one of its own.
func boxesFor(object jsontext.Value, path []string, p card.Price) (list []box) {
	members := action.Members(object)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		value := members[name]
		b := box{Kind: textBox, Value: fieldOf(name, value).Text, path: append(slices.Clone(path), name)}
		amount, isMoney := p.Read(value)
		switch {
		case slices.Equal(b.path, p.Amount) && isMoney:
			b.Kind, b.Value, b.Unit = moneyBox, action.Money{Amount: amount, Currency: p.Currency}.Digits(), p.Currency
		case len(b.path) < len(p.Amount) && slices.Equal(p.Amount[:len(b.path)], b.path) && len(action.Members(value)) > 0:
			list = append(list, boxesFor(value, b.path, p)...)
			continue
		// A text box would hide some characters and change others, so such a string is edited with its escapes.
		case value.Kind() != '"' || strings.ContainsFunc(b.Value, func(r rune) bool { return r != '\n' && safetext.Hidden(r) }):
			b.Kind, b.Value, b.Unit = jsonBox, indented(value), p.Hint(b.path)
		default:
			b.Unit = p.Hint(b.path)
		}
		list = append(list, b)
	}
	return list
}

// readBoxes returns the parameters that the posted boxes make. priceOf is asked once the others are read, since one of
// them may change the currency.
func readBoxes(v *Visit, before jsontext.Value, priceOf func(jsontext.Value) card.Price) (typed jsontext.Value, err error) {
	members, money := map[string]jsontext.Value{}, box{}
	for _, name := range slices.Sorted(maps.Keys(v.Request.PostForm)) {
		b, isBox := parseBoxName(name)
		if b.Value = v.Form(name); !isBox {
			continue
		}
		value := jsontext.Value(b.Value)
		switch b.Kind {
		case textBox:
			value, _ = jsontext.AppendQuote(nil, b.Value)
		case moneyBox:
			money, value = b, card.ValueAt(before, b.path)
		}
		if b.path == nil {
			return frozen(value, nil)
		}
		if !value.IsValid() {
			return nil, fault.New(fault.Invalid, "the value of %q cannot be read: write a number plainly, as 1999, and put text in double quotes", b.Label())
		}
		if members[b.path[0]], err = withValueAt(members[b.path[0]], b.path[1:], value); err != nil {
			return frozen(nil, err)
		}
	}
	if typed, err = frozen(action.Object(members)); err != nil || money.path == nil {
		return typed, err
	}
	value, err := priceOf(typed).Write(money.Value, card.ValueAt(before, money.path))
	if err != nil {
		return nil, fault.New(fault.Invalid, "the value of %q cannot be read: %v", money.Label(), err)
	}
	return frozen(withValueAt(typed, money.path, value))
}

func frozen(parameters jsontext.Value, err error) (jsontext.Value, error) {
	if err == nil {
		parameters, err = action.Freeze(parameters)
	}
	if err != nil {
		return nil, fault.New(fault.Invalid, "the parameters cannot be read: %v", err)
	}
	return parameters, nil
}

// merge makes a person's changes to the parameters that they were shown on the parameters as they are now.
func merge(shown, typed, now jsontext.Value) (_ jsontext.Value, err error) {
	switch {
	case string(typed) == string(shown):
		return now, nil
	case string(now) == string(shown) || shown.Kind() != '{' || typed.Kind() != '{' || now.Kind() != '{':
		return typed, nil
	}
	before, mine, merged := action.Members(shown), action.Members(typed), action.Members(now)
	names := maps.Clone(before)
	maps.Copy(names, mine)
	for name := range names {
		if merged[name], err = merge(before[name], mine[name], merged[name]); err != nil {
			return nil, err
		} else if merged[name] == nil {
			delete(merged, name)
		}
	}
	return action.Object(merged)
}
