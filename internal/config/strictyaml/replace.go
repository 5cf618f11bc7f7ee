package strictyaml

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Text is decoded text with its documents, for replacing scalars where they are written.
type Text struct {
	Source    string
	Documents []*Node

	lineStarts []int
}

// Replacement is a new value for a scalar. Spelling, if it is set, is how to write it.
type Replacement struct {
	Text     string
	Quoted   bool
	Spelling string
}

// ParseText parses one file, which may be a stored one.
func ParseText(file string, data []byte) (*Text, error) {
	r := Reader{Stored: true}
	t := &Text{Source: r.Decode(file, data)}
	t.Documents = r.Parse(file, t.Source)
	start := 0
	for line := range strings.Lines(t.Source) {
		t.lineStarts, start = append(t.lineStarts, start), start+len(line)
	}
	t.lineStarts = append(t.lineStarts, start)
	return t, r.Err()
}

// AsWritten returns a scalar as a replacement for another.
func (t *Text) AsWritten(n *Node) Replacement {
	start, end := t.locate(n)
	return Replacement{n.Text, n.Quoted, t.Source[start:end]}
}

// Replace returns the text with these scalars replaced, and no other value changed. It keeps comments and layout,
// unless an alias ties one of the scalars to a value that must differ from it.
func (t *Text) Replace(changes map[*Node]Replacement) string {
	if len(changes) == 0 {
		return t.Source
	}
	var wanted []*Node
	for _, root := range t.Documents {
		wanted = append(wanted, replaced(root, changes))
	}
	for _, useSpelling := range []bool{true, false} {
		if text := t.splice(changes, useSpelling); ReadsAs(text, wanted) {
			return text
		}
	}
	return Write(wanted)
}

// ReadsAs reports whether decoded text has the values of these documents.
func ReadsAs(text string, documents []*Node) bool {
	r := Reader{Stored: true}
	return slices.EqualFunc(r.Parse("", text), documents, sameValue) && r.Err() == nil
}

func sameValue(a, b *Node) bool {
	return a.Kind == b.Kind && a.Text == b.Text && slices.EqualFunc(a.Items, b.Items, sameValue) &&
		slices.EqualFunc(a.Fields, b.Fields, func(a, b Field) bool { return a.Key.Text == b.Key.Text && sameValue(a.Value, b.Value) })
}

func replaced(n *Node, changes map[*Node]Replacement) *Node {
	if change, found := changes[n]; found {
		return &Node{Kind: Scalar, Text: change.Text, Quoted: change.Quoted}
	}
	out := &Node{Kind: n.Kind, Text: n.Text, Quoted: n.Quoted}
	for _, item := range n.Items {
		out.Items = append(out.Items, replaced(item, changes))
	}
	for _, field := range n.Fields {
		out.Fields = append(out.Fields, Field{field.Key, replaced(field.Value, changes)})
	}
	return out
}

func (t *Text) splice(changes map[*Node]Replacement, useSpelling bool) string {
	type edit struct {
		start, end int
		text       string
	}
	var edits []edit
	for n, change := range changes {
		e := edit{text: change.Spelling}
		if !useSpelling || e.text == "" {
			e.text = scalarText(&Node{Text: change.Text, Quoted: change.Quoted})
		}
		if e.start, e.end = t.locate(n); e.end > e.start {
			edits = append(edits, e)
		}
	}
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	var out bytes.Buffer
	kept := 0
	for _, e := range edits {
		// An alias is located at its anchor.
		if e.start >= kept {
			out.WriteString(t.Source[kept:e.start] + e.text)
			kept = e.end
		}
	}
	return out.String() + t.Source[kept:]
}

var (
	quotedScalar = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)
	blockHeader  = regexp.MustCompile(`^[|>][-+\d]*[ \t]*(?:#.*)?\n+( +)`)
)

// locate returns where a scalar is written, or an empty span if it cannot tell.
func (t *Text) locate(n *Node) (start, end int) {
	if n.Line < 1 || n.Line > len(t.lineStarts) {
		return 0, 0
	}
	lineStart := t.lineStarts[n.Line-1]
	line, _, _ := strings.Cut(t.Source[lineStart:], "\n")
	column := 0
	for at := range line {
		if column++; column == n.Column {
			return lineStart + at, lineStart + at + sourceLength(t.Source[lineStart+at:], n)
		}
	}
	return 0, 0
}

var comment = regexp.MustCompile(`(?m)(?:^|[ \t])(#.*)`)

// Comments returns the comments of a field, from its key's line to the last line given.
func (t *Text) Comments(field Field, last int) (comments []string) {
	from := t.lineStarts[field.Key.Line-1]
	text := []byte(t.Source[from:t.lineStarts[last]])
	var blank func(Field)
	blank = func(f Field) {
		for _, n := range []*Node{f.Key, f.Value} {
			if n == nil || n.alias {
				continue
			}
			if n.Quoted {
				start, end := t.locate(n)
				if header := blockHeader.FindString(t.Source[start:end]); header != "" {
					start += len(header)
				}
				clear(text[min(max(start-from, 0), len(text)):min(max(end-from, 0), len(text))])
			}
			for _, item := range n.Items {
				blank(Field{Value: item})
			}
			for _, inner := range n.Fields[:len(n.Fields)-n.merged] {
				blank(inner)
			}
		}
	}
	blank(field)
	for _, match := range comment.FindAllSubmatch(text, -1) {
		comments = append(comments, string(match[1]))
	}
	return comments
}

// sourceLength returns the length of a scalar's spelling if text starts with one of its style, and else 0.
func sourceLength(text string, n *Node) (length int) {
	if !n.Quoted {
		for word := range strings.FieldsSeq(n.Text) {
			rest := text[length:]
			if length > 0 {
				rest = strings.TrimLeft(rest, " \n")
			}
			if !strings.HasPrefix(rest, word) {
				return 0
			}
			length = len(text) - len(rest) + len(word)
		}
		return length
	}
	header := blockHeader.FindStringSubmatch(text)
	if header == nil {
		return len(quotedScalar.FindString(text))
	}
	at := len(header[0]) - len(header[1])
	for line := range strings.Lines(text[at:]) {
		if strings.HasPrefix(line, header[1]) {
			length = at + len(strings.TrimSuffix(line, "\n"))
		} else if strings.TrimSpace(line) != "" {
			break
		}
		at += len(line)
	}
	return length
}
