package workspace

import (
	stdjson "encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// number is a JSON number as it was written. The schema validator knows this type, and compares it exactly.
type number = stdjson.Number

// tree is decoded JSON: nil, bool, string, number, []any or map[string]any.
type tree struct{ root any }

func (t *tree) UnmarshalJSONFrom(decoder *jsontext.Decoder) (err error) {
	t.root, err = readTree(decoder)
	return err
}

func decode(text jsontext.Value) (any, error) {
	var t tree
	if err := json.Unmarshal(text, &t); err != nil {
		return nil, errors.New("it is not valid JSON with each key once")
	}
	return t.root, nil
}

func decodeObject(text jsontext.Value) (map[string]any, error) {
	root, err := decode(text)
	object, ok := root.(map[string]any)
	if err == nil && !ok {
		err = errors.New("it is not a JSON object")
	}
	return object, err
}

func readTree(decoder *jsontext.Decoder) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case '0':
		return number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	case '[':
		list := []any{}
		for decoder.PeekKind() != ']' {
			item, err := readTree(decoder)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		_, err = decoder.ReadToken()
		return list, err
	case '{':
		object := map[string]any{}
		for decoder.PeekKind() != '}' {
			if token, err = decoder.ReadToken(); err != nil {
				return nil, err
			}
			key := token.String()
			if object[key], err = readTree(decoder); err != nil {
				return nil, err
			}
		}
		_, err = decoder.ReadToken()
		return object, err
	}
	return nil, nil
}

func encode(value any) (jsontext.Value, error) { return appendTree(nil, value) }

func appendTree(out []byte, value any) (_ []byte, err error) {
	switch value := value.(type) {
	case nil:
		return append(out, "null"...), nil
	case bool:
		return strconv.AppendBool(out, value), nil
	case number:
		return append(out, value...), nil
	case string:
		return jsontext.AppendQuote(out, value)
	case []any:
		out = append(out, '[')
		for i, item := range value {
			if i > 0 {
				out = append(out, ',')
			}
			if out, err = appendTree(out, item); err != nil {
				return nil, err
			}
		}
		return append(out, ']'), nil
	case map[string]any:
		out = append(out, '{')
		for i, key := range names(value) {
			if i > 0 {
				out = append(out, ',')
			}
			if out, err = jsontext.AppendQuote(out, key); err != nil {
				return nil, err
			}
			if out, err = appendTree(append(out, ':'), value[key]); err != nil {
				return nil, err
			}
		}
		return append(out, '}'), nil
	}
	return nil, fmt.Errorf("a %T cannot be written as JSON", value)
}

func clone(value any) any {
	switch value := value.(type) {
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = clone(item)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, member := range value {
			object[key] = clone(member)
		}
		return object
	}
	return value
}
