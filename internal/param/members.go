package param

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// Member is one member of a frozen object. Its key and Value are the frozen bytes themselves.
type Member struct {
	Name  string
	Value jsontext.Value
	key   jsontext.Value
}

// Split returns a JSON object's members in order.
func Split(frozen jsontext.Value) ([]Member, error) {
	decoder := jsontext.NewDecoder(bytes.NewReader(frozen))
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return nil, errors.New("the parameters are not a JSON object")
	}
	next := func() (jsontext.Value, error) {
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, fmt.Errorf("the parameters are not valid JSON: %w", err)
		}
		end := int(decoder.InputOffset())
		return frozen[end-len(value) : end], nil
	}
	var all []Member
	for decoder.PeekKind() != '}' {
		key, err := next()
		if err != nil {
			return nil, err
		}
		value, err := next()
		if err != nil {
			return nil, err
		}
		name, _ := scalarText(key)
		all = append(all, Member{Name: name, key: key, Value: value})
	}
	return all, nil
}

// Join writes members as one object, each under the name that the service knows.
func (ps Placements) Join(members []Member) jsontext.Value {
	object := []byte{'{'}
	for i, m := range members {
		if i > 0 {
			object = append(object, ',')
		}
		if p, placed := ps[m.Name]; placed {
			// The name was read from a workspace file, so it is valid UTF-8.
			m.key, _ = jsontext.AppendQuote(nil, p.Name)
		}
		object = append(append(append(object, m.key...), ':'), m.Value...)
	}
	return append(object, '}')
}

// Rename returns frozen parameters under the names that the service knows.
func (ps Placements) Rename(frozen jsontext.Value) (jsontext.Value, error) {
	if len(ps) == 0 {
		return frozen, nil
	}
	members, err := Split(frozen)
	return ps.Join(members), err
}

// scalarText returns a string's content, or a number or boolean as it was written.
func scalarText(value jsontext.Value) (string, bool) {
	switch value.Kind() {
	case '"':
		text, err := jsontext.AppendUnquote(nil, value)
		return string(text), err == nil
	case '0', 't', 'f':
		return string(value), true
	default:
		return "", false
	}
}
