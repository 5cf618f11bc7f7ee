package httpconn

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// parameter is one member of the frozen object. Its key and value are the frozen bytes themselves.
type parameter struct {
	name       string
	key, value jsontext.Value
}

func splitParameters(frozen jsontext.Value) ([]parameter, error) {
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
	var all []parameter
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
		all = append(all, parameter{name: name, key: key, value: value})
	}
	return all, nil
}

func joinParameters(parameters []parameter) []byte {
	object := []byte{'{'}
	for i, p := range parameters {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(append(object, p.key...), ':'), p.value...)
	}
	return append(object, '}')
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

// queryValues returns nothing for null and one value for each item of a list. What is not a scalar goes as JSON text.
func queryValues(value jsontext.Value) ([]string, error) {
	items := []jsontext.Value{value}
	if kind := value.Kind(); kind == '[' || kind == 'n' {
		items = nil
		if err := json.Unmarshal(value, &items); err != nil {
			return nil, err
		}
	}
	texts := make([]string, len(items))
	for i, item := range items {
		text, ok := scalarText(item)
		if !ok {
			text = string(item)
		}
		texts[i] = text
	}
	return texts, nil
}
