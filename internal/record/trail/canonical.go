package trail

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// parsedRow is a row of any spelling, brought to the form that is hashed. Members that are missing, or of the wrong
// type, are left empty. It reuses its memory from row to row.
type parsedRow struct {
	seq        int64
	prev, hash []byte
	hasHash    bool
	// body is the RFC 8785 form, without the hash.
	body jsontext.Value

	text    []byte
	source  bytes.Buffer
	decoder jsontext.Decoder
	name    []byte
	// canonical says that the text so far needs no rewriting. lastNames holds the latest name in each open object.
	canonical bool
	lastNames [][]byte
}

var errDuplicateKey = errors.New("a key appears twice in it")

// parse is the definition of what is hashed. It refuses what could be changed without changing the hash.
func (r *parsedRow) parse(text []byte) error {
	if jsontext.Value(text).Kind() != '{' {
		return errors.New("it is not a JSON object")
	}
	r.seq, r.prev, r.hash, r.hasHash, r.body = 0, r.prev[:0], r.hash[:0], false, append(r.body[:0], text...)
	r.text, r.source, r.canonical, r.lastNames = text, *bytes.NewBuffer(text), true, r.lastNames[:0]
	// Names that are in order cannot repeat, and Canonicalize checks any others.
	r.decoder.Reset(&r.source, jsontext.AllowDuplicateNames(true))
	_, err := r.next()
	for err == nil && r.decoder.StackDepth() > 0 {
		err = r.member()
	}
	if err != nil || r.canonical && r.decoder.InputOffset() == int64(len(text)) {
		return err
	}
	if err := r.body.Canonicalize(); errors.Is(err, jsontext.ErrDuplicateName) {
		return errDuplicateKey
	} else if err != nil {
		return fmt.Errorf("it is not one JSON object: %w", err)
	}
	return nil
}

// member reads a top-level name and its value, or the closing brace.
func (r *parsedRow) member() error {
	start := r.decoder.InputOffset()
	name, err := r.next()
	if name == nil {
		return err
	}
	if r.name = appendString(r.name[:0], name); string(r.name) != "hash" {
		r.checkOrder(name)
	}
	value, err := r.next()
	for err == nil && r.decoder.StackDepth() > 1 {
		var inner []byte
		inner, err = r.next()
		if kind, length := r.decoder.StackIndex(r.decoder.StackDepth()); inner != nil && kind == '{' && length%2 == 1 {
			r.checkOrder(inner)
		}
	}
	switch string(r.name) {
	case "seq":
		r.seq, _ = strconv.ParseInt(string(value), 10, 64)
	case "prev":
		r.prev = appendString(r.prev, value)
	case "hash":
		if r.hasHash {
			return errDuplicateKey
		}
		r.hash, r.hasHash = appendString(r.hash, value), true
		// The member goes with the comma before it, or else the one after.
		after := bytes.TrimLeft(r.body[r.decoder.InputOffset():], " \t\r\n")
		if bytes.HasSuffix(r.body[:start], []byte("{")) {
			after = bytes.TrimPrefix(after, []byte(","))
		}
		r.body = append(r.body[:start], after...)
	}
	return err
}

// next reads a bracket, or returns a name or a scalar.
func (r *parsedRow) next() (value jsontext.Value, err error) {
	kind := r.decoder.PeekKind()
	switch kind {
	case '{', '[':
		_, err = r.decoder.ReadToken()
		r.lastNames = append(r.lastNames, nil)
	case '}', ']':
		_, err = r.decoder.ReadToken()
		r.lastNames = r.lastNames[:len(r.lastNames)-1]
	default:
		value, err = r.decoder.ReadValue()
	}
	if err != nil {
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	if kind == '0' {
		if n, err := strconv.ParseInt(string(value), 10, 64); err != nil || n > maxInteger || n < -maxInteger {
			return nil, fmt.Errorf("it holds the number %.40s, and a row holds only integers up to 2^53", value)
		}
	}
	end := int(r.decoder.InputOffset())
	start := end - max(len(value), 1)
	spaced := start > 0 && r.text[start-1] <= ' ' || end < len(r.text) && r.text[end] <= ' '
	escaped := bytes.IndexByte(value, '\\') >= 0 && (bytes.Contains(value, []byte(`\u`)) || bytes.Contains(value, []byte(`\/`)))
	r.canonical = r.canonical && !spaced && !escaped && string(value) != "-0"
	return value, nil
}

// checkOrder trusts only names in plain ASCII, for which byte order is RFC 8785's order.
func (r *parsedRow) checkOrder(quoted []byte) {
	name, last := quoted[1:len(quoted)-1], &r.lastNames[len(r.lastNames)-1]
	plain := !slices.ContainsFunc(name, func(c byte) bool { return c == '\\' || c >= utf8.RuneSelf })
	r.canonical, *last = r.canonical && plain && bytes.Compare(*last, name) < 0, name
}

// appendString appends a JSON string's text, and nothing for any other value.
func appendString(to []byte, value jsontext.Value) []byte {
	text, _ := jsontext.AppendUnquote(to, value)
	return text
}
