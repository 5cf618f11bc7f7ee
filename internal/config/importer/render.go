package importer

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

const lineWidth = 120

var (
	plainWord = regexp.MustCompile(`^[A-Za-z_$][\w.$/-]*$`)
	// otherWord is what some YAML reader takes for other than text.
	otherWord = regexp.MustCompile(`^(?i:true|false|null|yes|no|on|off|y|n)$`)
)

// scalar writes a string on one line and with nothing hidden, so that no text can be read as YAML syntax.
func scalar(s string) string {
	switch {
	case plainWord.MatchString(s) && !otherWord.MatchString(s):
		return s
	case strings.ContainsAny(s, `"\`) && !strings.Contains(s, "'") && !strings.ContainsFunc(s, safetext.Hidden):
		return "'" + s + "'"
	}
	var out strings.Builder
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case r == '\n':
			out.WriteString(`\n`)
		case !safetext.Hidden(r):
			out.WriteRune(r)
		case r > 0xFFFF:
			fmt.Fprintf(&out, `\U%08x`, r)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return `"` + out.String() + `"`
}

// flow writes a value on one line, but gives up at some point after that is longer than most.
func flow(n *node, most int) string {
	var out strings.Builder
	writeFlow(&out, n, most)
	return out.String()
}

func writeFlow(out *strings.Builder, n *node, most int) {
	switch {
	case n.Kind == strictyaml.List, n.Kind == strictyaml.Mapping:
		brackets := "[]"
		if n.Kind == strictyaml.Mapping {
			brackets = "{}"
		}
		out.WriteByte(brackets[0])
		for i := 0; i < len(n.Items)+len(n.Fields) && out.Len() <= most; i++ {
			if i > 0 {
				out.WriteString(", ")
			}
			if n.Kind == strictyaml.List {
				writeFlow(out, n.Items[i], most)
				continue
			}
			out.WriteString(scalar(n.Fields[i].Key.Text) + ": ")
			writeFlow(out, n.Fields[i].Value, most)
		}
		out.WriteByte(brackets[1])
	case n.Quoted:
		out.WriteString(scalar(n.Text))
	default:
		out.WriteString(n.Text)
	}
}

// render writes each field on one line if it fits there, and else as a block.
func render(indent string, fields ...field) (lines []string) {
	for _, f := range fields {
		head := indent + scalar(f.Key.Text) + ":"
		if line := head + " " + flow(f.Value, lineWidth); len(line) <= lineWidth || len(f.Value.Items)+len(f.Value.Fields) == 0 {
			lines = append(lines, line)
			continue
		}
		lines = append(append(lines, head), render(indent+"  ", f.Value.Fields...)...)
		for _, item := range f.Value.Items {
			most := lineWidth
			if len(item.Fields) == 0 {
				most = math.MaxInt
			}
			if line := indent + "  - " + flow(item, most); len(line) <= lineWidth || len(item.Fields) == 0 {
				lines = append(lines, line)
				continue
			}
			block := render(indent+"    ", item.Fields...)
			block[0] = indent + "  - " + strings.TrimLeft(block[0], " ")
			lines = append(lines, block...)
		}
	}
	return lines
}

// comment wraps sentences, which may quote a server.
func comment(indent string, sentences ...string) (lines []string) {
	for _, sentence := range sentences {
		line := indent + "#"
		for i, word := range strings.Fields(safetext.Escape(sentence)) {
			if i > 0 && len(line)+len(word) >= lineWidth {
				lines, line = append(lines, line), indent+"#"
			}
			line += " " + word
		}
		lines = append(lines, line)
	}
	return lines
}

func joinLines(lines []string) []byte { return []byte(strings.Join(lines, "\n") + "\n") }

func quote(s string) string { return fmt.Sprintf("%q", strictyaml.Clip(s)) }
