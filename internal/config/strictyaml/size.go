package strictyaml

import (
	"fmt"
	"slices"
	"strings"
)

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
			r.Add(tooDeep(at))
			return
		}
	}
}

func tooDeep(at Position) Problem {
	return at.Problem(fmt.Sprintf("the file is nested deeper than %d levels", maxDepth), "flatten it")
}
