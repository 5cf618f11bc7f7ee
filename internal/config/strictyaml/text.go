package strictyaml

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/countersign-gate/countersign/internal/base/plaintext"
)

// Decode returns a file's text as UTF-8 with plain line feeds and no byte order mark.
func (r *Reader) Decode(file string, data []byte) string {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(plaintext.Bytes(data)))
	at, isUTF8 := Position{file, 1, 1}, utf8.Valid(data)
	for i, c := range text {
		switch {
		case c == '\n':
			at.Line, at.Column = at.Line+1, 0
		case c == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			r.Add(at.Problem(fmt.Sprintf("the byte 0x%X is not UTF-8", text[i]), "save the file as UTF-8"))
			return ""
		case c == utf8.RuneError && !isUTF8:
			r.Add(at.Problem("the file is damaged here", "correct it, and save it as UTF-8"))
			return ""
		case c == 0:
			r.Add(at.Problem("the file holds a zero byte", "save it as UTF-8, or as UTF-16 with a byte order mark"))
			return ""
		case c != '\t' && (unicode.IsControl(c) || c == '\ufeff' || isSubstitute(c) && !r.Stored):
			r.Add(at.Problem(fmt.Sprintf("the file holds the invisible character %U", c),
				"delete it, and save the file as UTF-8"))
			return ""
		}
		at.Column++
	}
	return text
}

// splitDocuments yields each document after the number of lines before it. Parsing them apart reports the problems of
// all, and lets joined files each have a %YAML line, of any version.
func splitDocuments(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var document strings.Builder
		offset, number := 0, 0
		for line := range strings.Lines(text) {
			if isMarker(line, "---") || isMarker(line, "...") {
				if !yield(offset, document.String()) {
					return
				}
				document.Reset()
				offset, line = number, "   "+line[3:]
			} else if isMarker(line, "%YAML") {
				line = "\n"
			}
			document.WriteString(strings.TrimSuffix(line, "\n"))
			document.WriteByte('\n')
			number++
		}
		yield(offset, document.String())
	}
}

func isMarker(line, marker string) bool {
	rest, found := strings.CutPrefix(line, marker)
	return found && (rest == "" || rest[0] <= ' ')
}

// MaxMarks bounds the memory of parsing, which is some hundreds of bytes for each value.
const MaxMarks = 150_000

// CheckSize refuses, without parsing it, decoded text that takes this reader past [MaxMarks], or is far too deep.
func (r *Reader) CheckSize(file, text string) {
	for i := range len(text) {
		c, endsWord := text[i], i+1 == len(text) || text[i+1] <= ' '
		if c == ',' || c == '[' || c == '{' || c == '#' || (c == '-' || c == '.' && i > 0 && text[i-1] == '.') && endsWord ||
			c == ':' && (endsWord || strings.ContainsAny(text[max(i-1, 0):i+2], "\"'[]{} \t\n")) {
			r.marks++
		}
	}
	if r.marks > MaxMarks {
		r.Add(Position{file, 1, 1}.Problem(fmt.Sprintf("there are more than the limit of %d keys, items, commas and comments", MaxMarks),
			"take out the actions that no agent needs, or share schemas with anchors"))
	}
	// The parser goes over the comments after a block once for each level that ends there.
	var columns []int
	at := Position{file, 0, 1}
	for line := range strings.Lines(text) {
		at.Line++
		if rest := strings.TrimSpace(line); rest == "" || rest[0] == '#' {
			continue
		}
		indent := len(line) - len(strings.TrimLeft(line, " "))
		outer, _ := slices.BinarySearch(columns, indent)
		columns = append(columns[:outer], indent)
		for ; isMarker(line[indent:], "-") && len(columns) <= 2*maxDepth; columns = append(columns, indent) {
			indent = len(line) - len(strings.TrimLeft(line[indent+1:], " \t"))
		}
		if len(columns) > 2*maxDepth {
			r.Add(at.Problem(tooDeep, "flatten it"))
			return
		}
	}
}
