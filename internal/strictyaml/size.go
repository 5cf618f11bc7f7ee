package strictyaml

import (
	"fmt"

	"github.com/goccy/go-yaml/token"
)

const (
	// MaxMarks bounds the parser's memory, which is some hundreds of bytes for each value of the document in hand.
	MaxMarks = 600_000
	// maxPathBytes bounds it too, since the parser gives each value a copy of all the keys above it.
	maxPathBytes = 256 << 20
)

// CheckSize refuses, without parsing it, decoded text in which one document has too many values.
func (r *Reader) CheckSize(file, text string) {
	for _, doc := range splitDocuments(text) {
		marks := 0
		for _, line := range doc.lines {
			for i := range len(line) {
				if c := line[i]; c == ',' || c == '[' || c == '{' || c == '#' || (c == ':' || c == '-') && (i+1 == len(line) || line[i+1] == ' ') {
					marks++
				}
			}
		}
		if marks > MaxMarks {
			r.Add(Position{file, doc.offset + 1, 1}.Problem(
				fmt.Sprintf("this document has more than the limit of %d keys, items, commas and comments", MaxMarks), "split it with --- or into several files"))
		}
	}
}

// paths adds up the lengths of the paths of a document's values.
type paths struct {
	// keys holds the length of the latest key at each depth.
	keys  []int
	total int64
}

func (p *paths) add(t *token.Token, isKey bool, depth int) {
	for len(p.keys) <= depth {
		p.keys = append(p.keys, 0)
	}
	if p.keys = p.keys[:depth+1]; isKey {
		p.keys[depth] = len(t.Value)
	}
	if t.Type == token.MappingValueType || t.Type == token.CollectEntryType || t.Type == token.SequenceEntryType {
		for _, length := range p.keys {
			p.total += int64(1 + length)
		}
	}
}

// maxEmptyValues bounds the parser's time, since it moves all later tokens to insert each missing value.
const maxEmptyValues = 1000

// lacksValue reports whether the parser has to make up a value after this token. column is that of the block it is in,
// and inBraces says that its nearest bracket is a brace.
func lacksValue(t *token.Token, column int, inFlow, inBraces bool) bool {
	next := t.Next
	for next != nil && (next.Type == token.CommentType || next.Type == token.AnchorType || next.PreviousType() == token.AnchorType) {
		next = next.Next
	}
	closes := next == nil || next.Type == token.CollectEntryType || next.Type == token.MappingEndType || next.Type == token.SequenceEndType
	switch t.Type {
	case token.MappingValueType, token.SequenceEntryType:
		if closes || inFlow {
			return closes
		}
		opensList := t.Type == token.MappingValueType && next.Type == token.SequenceEntryType && next.Position.Column == column
		return next.Position.Line > t.Position.Line && next.Position.Column <= column && !opensList
	case token.MappingStartType, token.CollectEntryType:
		// A key by itself.
		for after := next; inBraces && !closes && after != nil; after = after.Next {
			if after.Type == token.CollectEntryType || after.Type == token.MappingEndType {
				return true
			} else if after.Type == token.MappingValueType || after.Type == token.MappingStartType {
				break
			}
		}
	}
	return false
}

// maxTabSteps bounds the lexer's time, since from each tab within quotes it reads on to the end of the white space.
const maxTabSteps = 100_000_000

func tooManyTabs(text string) bool {
	var tabs, steps int64
	for i := range len(text) {
		if text[i] == '\t' {
			tabs++
		} else if text[i] != ' ' {
			tabs = 0
		}
		steps += tabs
	}
	return steps > maxTabSteps
}
