package importer

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// A node keeps the order of keys and the digits of numbers. Here a scalar is a string exactly when it is Quoted.
type (
	node  = strictyaml.Node
	field = strictyaml.Field
)

func text(s string) *node                { return &node{Kind: strictyaml.Scalar, Text: s, Quoted: true} }
func literal(s string) *node             { return &node{Kind: strictyaml.Scalar, Text: s} }
func list(items ...*node) *node          { return &node{Kind: strictyaml.List, Items: items} }
func mapping(fields ...field) *node      { return &node{Kind: strictyaml.Mapping, Fields: fields} }
func pair(key string, value *node) field { return field{Key: text(key), Value: value} }

func is(n *node, kind strictyaml.Kind) bool { return n != nil && n.Kind == kind }
func isTrue(n *node) bool                   { return n != nil && !n.Quoted && n.Text == "true" }
func isFalse(n *node) bool                  { return n != nil && !n.Quoted && n.Text == "false" }

func textOf(n *node) string {
	if !is(n, strictyaml.Scalar) {
		return ""
	}
	return n.Text
}

func keysOf(n *node) (keys []string) {
	for _, f := range n.Entries() {
		keys = append(keys, f.Key.Text)
	}
	return keys
}

func hasWord(n *node, word string) bool {
	return textOf(n) == word || slices.ContainsFunc(n.Elements(), func(item *node) bool { return item.Text == word })
}

func put(n *node, key string, value *node) {
	if i := slices.IndexFunc(n.Fields, func(f field) bool { return f.Key.Text == key }); i >= 0 {
		n.Fields[i].Value = value
	} else {
		n.Fields = append(n.Fields, pair(key, value))
	}
}

func drop(n *node, keys ...string) {
	n.Fields = slices.DeleteFunc(n.Fields, func(f field) bool { return slices.Contains(keys, f.Key.Text) })
}

// member returns a mapping's value for a key, and first adds an empty one of that kind if there is none.
func member(n *node, key string, kind strictyaml.Kind) *node {
	if !is(n.Get(key), kind) {
		put(n, key, &node{Kind: kind})
	}
	return n.Get(key)
}

// addItem appends to the list under a key, which it starts if there is none.
func addItem(n *node, key string, item *node) {
	all := member(n, key, strictyaml.List)
	all.Items = append(all.Items, item)
}

func fromJSON(data []byte) (*node, error) {
	decoder := jsontext.NewDecoder(bytes.NewReader(data))
	root, err := readJSON(decoder, new(maxValues))
	if err == nil && len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		err = errors.New("more follows the JSON value")
	}
	return root, err
}

var errTooManyValues = fmt.Errorf("it holds more than the limit of %d keys and values, or of %d levels", maxValues, maxDepth)

func readJSON(decoder *jsontext.Decoder, left *int) (*node, error) {
	if *left--; *left < 0 || decoder.StackDepth() > maxDepth {
		return nil, errTooManyValues
	}
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	n := list()
	switch token.Kind() {
	case '"':
		return text(token.String()), nil
	case 'n':
		return &node{Text: "null"}, nil
	case '{':
		n = mapping()
	case '[':
	default:
		return literal(token.String()), nil
	}
	for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		item, err := readJSON(decoder, left)
		if err != nil {
			return nil, err
		}
		if n.Kind == strictyaml.List {
			n.Items = append(n.Items, item)
			continue
		}
		value, err := readJSON(decoder, left)
		if err != nil {
			return nil, err
		}
		n.Fields = append(n.Fields, field{Key: item, Value: value})
	}
	_, err = decoder.ReadToken()
	return n, err
}

var jsonLiteral = regexp.MustCompile(`^((?i:true|false)|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)$`)

// typedCopy returns a deep copy in which YAML's bare words are strings, so that it can be changed and compared.
func typedCopy(n *node) *node {
	switch {
	case n == nil:
		return nil
	case n.Kind == strictyaml.Null:
		return &node{Text: "null"}
	case n.Kind == strictyaml.Scalar && !n.Quoted && jsonLiteral.MatchString(n.Text):
		if strings.EqualFold(n.Text, "true") || strings.EqualFold(n.Text, "false") {
			return literal(strings.ToLower(n.Text))
		}
		return literal(n.Text)
	case n.Kind == strictyaml.Scalar:
		return text(n.Text)
	}
	copied := &node{Kind: n.Kind}
	for _, item := range n.Items {
		copied.Items = append(copied.Items, typedCopy(item))
	}
	for _, f := range n.Fields {
		copied.Fields = append(copied.Fields, pair(f.Key.Text, typedCopy(f.Value)))
	}
	return copied
}

// digest is the same for two values that differ only in layout and in the order of their keys.
func digest(n *node) string { return hash(canonical(typedCopy(n)))[:16] }

func hash(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }

func canonical(n *node) string {
	switch {
	case n == nil:
		return ""
	case n.Quoted:
		return strconv.Quote(n.Text)
	}
	var parts []string
	for _, f := range n.Fields {
		parts = append(parts, strconv.Quote(f.Key.Text)+canonical(f.Value))
	}
	slices.Sort(parts)
	for _, item := range n.Items {
		parts = append(parts, canonical(item))
	}
	return fmt.Sprint(n.Kind, n.Text, parts)
}
