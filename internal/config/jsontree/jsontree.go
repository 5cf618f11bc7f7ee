// Package jsontree holds parsed JSON in two flat arrays. That takes at most 11 times the size of the text, whatever its
// shape, where Go's maps and slices can take 70 times.
package jsontree

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
)

// MaxValues is how many values one text may hold.
const MaxValues = 1_000_000

// The errors of [Parse].
var (
	ErrInvalid  = errors.New("it is not valid JSON with each key once")
	ErrTooLarge = fmt.Errorf("it holds more than the limit of %d values", MaxValues)
)

// Kind is the type of a value.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Object
)

// String returns JSON Schema's name for the kind.
func (k Kind) String() string {
	return [...]string{"null", "boolean", "number", "string", "array", "object"}[k]
}

// span is a range of the tree's text or, for what a list or an object holds, of its nodes.
type span struct{ from, size uint32 }

type node struct {
	name, content span
	kind          Kind
	marks         uint8
}

type tree struct {
	text  string
	nodes []node
}

// Value is a place in a tree. Two are equal if they are the same place.
type Value struct {
	tree *tree
	at   uint32
}

func (v Value) node() *node      { return &v.tree.nodes[v.at] }
func (t *tree) of(s span) string { return t.text[s.from : s.from+s.size] }

// Kind returns the value's type.
func (v Value) Kind() Kind { return v.node().kind }

// Name returns the name that an object has for this value.
func (v Value) Name() string { return v.tree.of(v.node().name) }

// Text returns a string's content, and any other scalar as it was written. It shares the memory of the whole tree.
func (v Value) Text() string {
	if v.Kind() >= List {
		return ""
	}
	return v.tree.of(v.node().content)
}

// Len counts a list's items or an object's members, and is 0 for a scalar.
func (v Value) Len() int {
	if v.Kind() < List {
		return 0
	}
	return int(v.node().content.size)
}

// At returns an item, or a member in the order of their names.
func (v Value) At(i int) Value { return Value{v.tree, v.node().content.from + uint32(i)} }

// All yields the items or the members.
func (v Value) All(yield func(int, Value) bool) {
	for i := range v.Len() {
		if !yield(i, v.At(i)) {
			return
		}
	}
}

// Get returns an object's member.
func (v Value) Get(name string) (member Value, found bool) {
	if v.Kind() != Object {
		return Value{}, false
	}
	members := v.node().content
	i, found := slices.BinarySearchFunc(v.tree.nodes[members.from:][:members.size], name, func(n node, name string) int {
		return strings.Compare(v.tree.of(n.name), name)
	})
	return v.At(i), found
}

// Marks returns the bits that [Value.Mark] has set.
func (v Value) Marks() uint8 { return v.node().marks }

// The marks. The first two say which types a number's schemas name. The last says that the value is or holds a number
// that an expression cannot read exactly.
const (
	MarkInteger = 1 << iota
	MarkDouble
	MarkInexact
)

// Mark adds marks to a value. It is the only change that a tree allows.
func (v Value) Mark(bits uint8) { v.node().marks |= bits }

// Parse reads one JSON value. It spends from the budget, which may be nil.
func Parse(budget *worklimit.Budget, text []byte) (Value, error) {
	budget.Spend(len(text) / 2)
	count := countValues(text)
	if count > MaxValues {
		return Value{}, ErrTooLarge
	}
	if !jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)) {
		return Value{}, ErrInvalid
	}
	p := parser{rest: text, nodes: make([]node, count), done: count}
	p.text.Grow(len(text))
	if err := p.value(span{}); err != nil {
		return Value{}, err
	}
	return Value{tree: &tree{p.text.String(), p.nodes}}, nil
}

// countValues counts the root, and each value by the bracket or comma before it.
func countValues(text []byte) int {
	count, last := 1, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case ' ', '\t', '\r', '\n':
			continue
		case '"':
			i += stringSize(text[i:]) - 1
		case '[', '{', ',':
			count++
		case ']', '}':
			if last == '[' || last == '{' {
				count--
			}
		}
		last = text[i]
	}
	return count
}

// stringSize measures the string with which text starts, with its quotes.
func stringSize(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

// parser reads valid JSON. The values of containers that are still open are nodes[:open]. When one closes, its values
// move together to the front of nodes[done:].
type parser struct {
	rest       []byte
	text       strings.Builder
	nodes      []node
	open, done int
}

func (p *parser) peek() byte {
	for {
		switch c := p.rest[0]; c {
		case ' ', '\t', '\r', '\n', ',', ':':
			p.rest = p.rest[1:]
		default:
			return c
		}
	}
}

func (p *parser) keep(text []byte) span {
	p.text.Write(text)
	return span{uint32(p.text.Len() - len(text)), uint32(len(text))}
}

func (p *parser) string() span {
	quoted := p.rest[:stringSize(p.rest)]
	if p.rest = p.rest[len(quoted):]; bytes.IndexByte(quoted, '\\') < 0 {
		return p.keep(quoted[1 : len(quoted)-1])
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted) // The text is valid.
	return p.keep(text)
}

func (p *parser) value(name span) (err error) {
	n := node{name: name, kind: Number}
	switch c := p.peek(); c {
	case '"':
		n.kind, n.content = String, p.string()
	case '[':
		n.kind = List
		n.content, err = p.container(false)
	case '{':
		n.kind = Object
		n.content, err = p.container(true)
	default:
		switch c {
		case 'n':
			n.kind = Null
		case 't', 'f':
			n.kind = Bool
		}
		end := 1
		for end < len(p.rest) && p.rest[end] > ' ' && p.rest[end] != ',' && p.rest[end] != ']' && p.rest[end] != '}' {
			end++
		}
		n.content, p.rest = p.keep(p.rest[:end]), p.rest[end:]
	}
	p.nodes[p.open] = n
	p.open++
	return err
}

func (p *parser) container(named bool) (span, error) {
	first := p.open
	for p.rest = p.rest[1:]; p.peek() != ']' && p.peek() != '}'; {
		var name span
		if named {
			name = p.string()
		}
		if err := p.value(name); err != nil {
			return span{}, err
		}
	}
	p.rest = p.rest[1:]
	values := p.nodes[first:p.open]
	if named {
		t := tree{text: p.text.String()}
		slices.SortFunc(values, func(a, b node) int { return strings.Compare(t.of(a.name), t.of(b.name)) })
		for i := 1; i < len(values); i++ {
			if t.of(values[i-1].name) == t.of(values[i].name) {
				return span{}, ErrInvalid
			}
		}
	}
	p.open, p.done = first, p.done-len(values)
	copy(p.nodes[p.done:], values)
	return span{uint32(p.done), uint32(len(values))}, nil
}
