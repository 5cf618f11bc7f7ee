package strictyaml

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	utf16 "golang.org/x/text/encoding/unicode"
)

// Decode returns a file's text as UTF-8 with plain line feeds and no byte order mark.
func (r *Reader) Decode(file string, data []byte) string {
	if order, wide := byteOrder(data); wide {
		decoded, err := utf16.UTF16(order, utf16.UseBOM).NewDecoder().Bytes(data)
		if err != nil || bytes.ContainsRune(decoded, utf8.RuneError) {
			r.Add(Position{file, 1, 1}.Problem("the file looks like UTF-16, but is damaged", "save it as UTF-8"))
			return ""
		}
		data = decoded
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(string(data), "\ufeff"))
	at := Position{file, 1, 1}
	for i, c := range text {
		switch {
		case c == '\n':
			at.Line, at.Column = at.Line+1, 0
		case c == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			r.Add(at.Problem(fmt.Sprintf("the byte 0x%X is not UTF-8", text[i]), "save the file as UTF-8"))
			return ""
		case c != '\t' && (unicode.IsControl(c) || c == '\ufeff' || c == maskedColon):
			r.Add(at.Problem(fmt.Sprintf("the file holds the invisible character %U", c),
				"delete it, and save the file as UTF-8"))
			return ""
		}
		at.Column++
	}
	return text
}

// byteOrder recognises UTF-16 by its mark, or by the zero half of a first ASCII character.
func byteOrder(data []byte) (order utf16.Endianness, wide bool) {
	switch {
	case len(data) < 2:
		return order, false
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return utf16.BigEndian, true
	default:
		return utf16.LittleEndian, data[0] == 0xFF && data[1] == 0xFE || data[0] != 0 && data[1] == 0
	}
}

// maskedColon is a noncharacter, which text has no use for. It stands in for a colon within a word, because inside
// braces the lexer would read role:admin as a mapping.
const maskedColon = '\ufdd0'

func maskColons(text string) string {
	var out strings.Builder
	for i, c := range text {
		if c == ':' && i > 0 && i+1 < len(text) &&
			!strings.ContainsAny(text[i-1:i], " \t\n\"']}") && !strings.ContainsAny(text[i+1:i+2], " \t\n\"',[]{}") {
			c = maskedColon
		}
		out.WriteRune(c)
	}
	return out.String()
}

func unmaskColons(text string) string { return strings.ReplaceAll(text, string(maskedColon), ":") }

// document is one YAML document's lines, and the number of lines before it.
type document struct {
	lines  []string
	offset int
}

// splitDocuments cuts the text itself, because the parser drops the documents that follow an empty one.
func splitDocuments(text string) []document {
	documents := []document{{}}
	for i, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n") {
		if isMarker(line, "---") || isMarker(line, "...") {
			documents = append(documents, document{offset: i})
			line = "   " + line[3:]
		} else if isMarker(line, "%YAML") {
			line = ""
		}
		last := &documents[len(documents)-1]
		last.lines = append(last.lines, line)
	}
	return documents
}

func isMarker(line, marker string) bool {
	rest, found := strings.CutPrefix(line, marker)
	return found && (rest == "" || rest[0] == ' ' || rest[0] == '\t')
}
