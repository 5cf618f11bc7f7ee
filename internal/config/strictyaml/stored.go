package strictyaml

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// repairer rewrites invalid YAML that the first release accepted as YAML with the meaning that it had there. It makes
// one pass, and moves no value to another line.
type repairer struct {
	out []byte
	// open holds the open brackets, and "-" for a list that a dash started within them.
	open []byte
	// start is where the latest value begins in out, and column is its column. owner is that of the latest key or dash.
	start, column, owner int
	// last is the latest token: an indicator, 'q' for quoted text, or 'p' for plain text, which may continue.
	last byte
	// afterColon says that the plain text is a key's value.
	afterColon bool
}

var (
	repairToken = regexp.MustCompile(`^(?:[|>][-+\d]*[ \t]*(?:#.*)?\n|[&*][ \t]*[^\s,\[\]{}]+|#.*|(?s:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'))`)
	keyOrDash   = regexp.MustCompile(`^(?:-|(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\s"'\[{#](?:[^#\n]|\S#)*?)[ \t]*:)\s`)
)

func repair(text string) string {
	r := &repairer{owner: -1}
	for at, lineStart := 0, 0; at < len(text); {
		size := 0
		if at == lineStart {
			size = r.indent(text[at:])
		}
		if size == 0 {
			size = r.token(text[max(at-1, 0)], text[at:], at-lineStart)
		}
		if i := strings.LastIndexByte(text[at:at+size], '\n'); i >= 0 {
			lineStart = at + i + 1
		}
		at += size
	}
	return string(r.out)
}

func (r *repairer) write(text string) { r.out = append(r.out, text...) }

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

// indent writes the start of a line, and returns how much of it was read.
func (r *repairer) indent(text string) int {
	width := indentOf(text)
	if len(r.open) == 0 && keyOrDash.MatchString(text[width:]) {
		// A tab before a key or a dash was never accepted.
		r.write(text[:width])
	} else {
		r.write(strings.Repeat(" ", width))
	}
	switch rest := text[width:]; {
	case rest[0] == '\n' || rest[0] == '#' || len(r.open) > 0:
	case width <= r.owner && (r.last == ':' || r.last == '-') && !keyOrDash.MatchString(rest):
		r.write(strings.Repeat(" ", r.owner+1-width))
	case width <= r.owner:
		r.last = 0
	case r.last == 'p' && strings.HasPrefix(rest, "- "):
		// An item that is indented too far continues the text above it.
		line, _, _ := strings.Cut(rest, "\n")
		r.write(strings.NewReplacer(":", escape(":"), "#", escape("#")).Replace(line))
		return width + len(line)
	}
	return width
}

// token writes the token or the character that the text starts with, and returns its length. The text ends in "\n".
func (r *repairer) token(before byte, text string, column int) int {
	c, next, token := text[0], text[min(1, len(text)-1)], text[:1]
	inPlain, inFlow, inMap := r.last == 'p', len(r.open) > 0, slices.Contains(r.open, '{')
	inValue := r.last == ':' || inPlain && r.afterColon
	endsKey := next <= ' ' || inMap && (r.last == 'q' || strings.IndexByte(`"',[]{}`, next) >= 0)
	if strings.ContainsAny(token, `|>&*"'#`) && (!inPlain || c == '#' && before <= ' ') {
		if found := repairToken.FindString(text); found != "" {
			return r.whole(found, text[len(found):], column)
		}
	}
	switch {
	case c == '\t' && inPlain && before > ' ' && next > ' ' && strings.Trim(string(r.out[max(r.start, len(r.out)-40):]), "0123456789.") == "":
		return 1
	case c <= ' ':
		r.write(strings.ReplaceAll(token, "\t", " "))
		return 1
	case c == ':' && endsKey && (!inMap || !inValue):
		if r.endKey(); next > ' ' {
			r.write(" ")
		}
	case c == '-' && next <= ' ' && !inPlain && !inFlow:
		r.write(token)
		r.owner = column
	case c == '-' && next <= ' ' && inFlow && r.open[len(r.open)-1] == '-' && column == r.owner:
		r.write(",")
	case c == '-' && next <= ' ' && !inPlain:
		r.write("[")
		r.open, r.owner = append(r.open, c), column
	case (c == '[' || c == '{') && (inFlow || !inPlain) && len(r.open) <= maxDepth:
		r.write(token)
		r.open = append(r.open, c)
	case c == ',' && r.last == '{':
		r.write(" ")
	case c == ',' && inFlow, c == '}' && inMap, c == ']' && slices.Contains(r.open, '['):
		for ; r.open[len(r.open)-1] == '-'; r.open = r.open[:len(r.open)-1] {
			r.write("]")
		}
		if r.write(token); c != ',' {
			r.open = r.open[:len(r.open)-1]
		}
	default:
		if !inPlain {
			r.start, r.column, r.afterColon = len(r.out), column, inValue
		}
		if strings.ContainsAny(token, ",]}") || c == ':' && (!inPlain || endsKey) || c == '?' && next == '\n' {
			token = escape(token)
		}
		r.write(token)
		c = 'p'
	}
	r.last = c
	return 1
}

// whole writes a comment, an anchor, an alias, quoted text, or a block with the lines that it takes from the rest.
func (r *repairer) whole(token, rest string, column int) int {
	switch token[0] {
	case '|', '>':
		r.last = 0
		r.write(strings.ReplaceAll(token, "--", "-"))
		return len(token) + r.block(rest)
	case '"', '\'', '*':
		r.start, r.column, r.last = len(r.out), column, 'q'
	}
	if token[0] == '&' || token[0] == '*' {
		r.write(token[:1] + strings.TrimSpace(token[1:]))
	} else {
		r.write(token)
	}
	return len(token)
}

// block writes a block's lines. Its first words set the indentation, in which a tab counts and is also kept.
func (r *repairer) block(text string) (size int) {
	started := false
	for line := range strings.Lines(text) {
		width := indentOf(line)
		switch blank := line[width] == '\n'; {
		case !blank && width <= r.owner:
			return size
		case started:
			r.write(line)
		case blank:
			r.write("\n")
		default:
			r.write(strings.Repeat(" ", width) + strings.Repeat(tab, strings.Count(line[:width], "\t")) + line[width:])
			started = true
		}
		size += len(line)
	}
	return size
}

// endKey writes a key's colon. The parser takes a key only if it is on one line, and within 1,024 characters.
func (r *repairer) endKey() {
	key := ""
	if r.last == 'p' || r.last == 'q' {
		key = string(r.out[r.start:])
	}
	lines := strings.Count(key, "\n")
	if lines > 0 && len(r.open) > 0 || len(key) > 2*maxKeyBytes-2 {
		var text string
		if r.out = r.out[:r.start]; r.last == 'q' && !strings.ContainsFunc(key, isSubstitute) && yaml.Unmarshal([]byte(key), &text) == nil {
			r.write(strconv.Quote(text))
		} else {
			r.write(strings.TrimSpace(key))
		}
		r.write(":" + strings.Repeat("\n", lines))
	} else {
		r.write(":")
	}
	if len(r.open) == 0 {
		r.owner = r.column
	}
}
