package secret

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// escaping is one way to disguise text. Undoing it finds a secret whichever of its characters were escaped.
type escaping struct {
	lead byte
	// read appends what the escape at the start of text stands for, and returns its width: 0 if it is not an escape.
	read func(out, text []byte) ([]byte, int)
}

var escapings = [...]escaping{{'\\', readBackslash}, {'%', readPercent}}

// undo returns the text with one layer of escapes removed, or nil where it has none.
func (e escaping) undo(text []byte) []byte {
	if bytes.IndexByte(text, e.lead) < 0 {
		return nil
	}
	out := make([]byte, 0, len(text))
	for rest := text; len(rest) > 0; {
		var width int
		out, width = e.next(out, rest)
		rest = rest[width:]
	}
	if len(out) == len(text) {
		return nil
	}
	return out
}

// next appends one escape's meaning, or else the plain text up to the next lead.
func (e escaping) next(out, text []byte) ([]byte, int) {
	if text[0] == e.lead {
		if longer, width := e.read(out, text); width > 0 {
			return longer, width
		}
	}
	width := 1 + bytes.IndexByte(text[1:], e.lead)
	if width == 0 {
		width = len(text)
	}
	return append(out, text[:width]...), width
}

// locate turns ordered, disjoint spans of the undone text into spans of the text itself, in place.
func (e escaping) locate(text []byte, spans []span) {
	var piece []byte
	var at, width, undoneAt int
	position := func(target int, isEnd bool) int {
		for target > undoneAt+len(piece) || !isEnd && target == undoneAt+len(piece) {
			at, undoneAt = at+width, undoneAt+len(piece)
			piece, width = e.next(piece[:0], text[at:])
		}
		switch {
		case len(piece) == width: // plain text: an escape is always longer than its meaning
			return at + target - undoneAt
		case isEnd:
			return at + width
		default:
			return at
		}
	}
	for i, s := range spans {
		spans[i] = span{position(s.start, false), position(s.end, true)}
	}
}

func readPercent(out, text []byte) ([]byte, int) {
	var decoded [1]byte
	if !readHex(decoded[:], text[1:]) {
		return out, 0
	}
	return append(out, decoded[0]), 3
}

func readBackslash(out, text []byte) ([]byte, int) {
	if len(text) < 2 {
		return out, 0
	}
	if i := strings.IndexByte(`"'\/bfnrt`, text[1]); i >= 0 {
		return append(out, "\"'\\/\b\f\n\r\t"[i]), 2
	}
	first, ok := readUnit(text)
	if !ok {
		return out, 0
	}
	if second, ok := readUnit(text[6:]); ok {
		if pair := utf16.DecodeRune(first, second); pair != utf8.RuneError {
			return utf8.AppendRune(out, pair), 12
		}
	}
	return utf8.AppendRune(out, first), 6
}

func readUnit(text []byte) (rune, bool) {
	var unit [2]byte
	if !bytes.HasPrefix(text, []byte(`\u`)) || !readHex(unit[:], text[2:]) {
		return 0, false
	}
	return rune(unit[0])<<8 | rune(unit[1]), true
}

func readHex(into, text []byte) bool {
	if len(text) < 2*len(into) {
		return false
	}
	_, err := hex.Decode(into, text[:2*len(into)])
	return err == nil
}
