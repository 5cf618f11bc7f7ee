package workspace

import (
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// Conflict is the error of [Merge]. Paths has the parts that both sides changed, and is nil if the result does not load.
type Conflict struct{ Paths []Path }

// Error names no part: the caller knows who the two sides are.
func (Conflict) Error() string { return "the two files' changes conflict" }

// Merge returns the given file with the changes that the stored one has had since their common base, and lists those.
func Merge(base Outline, stored, given *File) (merged *File, kept []Path, err error) {
	var m merger
	ours := given.root()
	root := m.merge(nil, base, version{stored.outline, stored.root()}, version{given.outline, ours})
	switch {
	case m.conflicts != nil:
		return nil, m.kept, Conflict{m.conflicts}
	case m.kept == nil:
		return given, nil, nil
	}
	// Editing the text keeps its comments. Where its layout defeats that, as with braces or aliases, it is written afresh.
	want := outlineOf(root, nil).Hash
	root.Fields = slices.DeleteFunc(root.Fields, func(f strictyaml.Field) bool { return len(f.Value.Fields)+len(f.Value.Items) == 0 })
	for _, text := range []string{splice(string(given.text), ours, root), "version: 1\n" + written(root, "")} {
		if merged, err := LoadAsIs(Source{"workspace", []byte(text)}); err == nil && merged.outline.Hash == want {
			return merged, m.kept, nil
		}
	}
	return nil, m.kept, Conflict{}
}

// root parses the file's text again.
func (f *File) root() *node {
	l := loader{Reader: strictyaml.Reader{Stored: true}}
	return l.join(l.Parse("workspace", string(f.text)))
}

// version is one file's version of a part. Its value is nil if it has none.
type version struct {
	Outline
	value *node
}

type merger struct{ kept, conflicts []Path }

func (m *merger) merge(path Path, base Outline, stored, given version) *node {
	// Half of one person's rule and half of another's is a rule that nobody wrote.
	whole := len(path) == 2 && (path[0] == "rules" || path[0] == "webhooks") || stored.Parts == nil || given.Parts == nil
	switch {
	case stored.Hash == given.Hash, stored.Hash == base.Hash:
		return given.value
	case !whole:
		return m.mergeParts(path, base, stored, given)
	case given.Hash == base.Hash:
		m.kept = append(m.kept, path)
	default:
		m.conflicts = append(m.conflicts, path)
	}
	return stored.value
}

func (m *merger) mergeParts(path Path, base Outline, stored, given version) *node {
	storedParts, _ := partsOf(stored.value, path)
	givenParts, _ := partsOf(given.value, path)
	inStored, inGiven, done := byName(storedParts), byName(givenParts), map[string]bool{}
	merged := &node{Kind: given.value.Kind}
	for _, p := range slices.Concat(givenParts, storedParts) {
		if done[p.name] {
			continue
		}
		done[p.name] = true
		p.value = m.merge(path.to(p.name), base.Parts[p.name], version{stored.Parts[p.name], inStored[p.name]}, version{given.Parts[p.name], inGiven[p.name]})
		p.addTo(merged)
	}
	return merged
}

func byName(parts []part) map[string]*node {
	values := make(map[string]*node, len(parts))
	for _, p := range parts {
		values[p.name] = p.value
	}
	return values
}

func (p part) addTo(n *node) *node {
	if p.value != nil && p.key != nil {
		n.Fields = append(n.Fields, strictyaml.Field{Key: p.key, Value: p.value})
	} else if p.value != nil {
		n.Items = append(n.Items, p.value)
	}
	return n
}

// splice edits the entries of a text to turn its sections into others. The caller checks what the result means.
func splice(text string, from, to *node) string {
	lines, added := strings.SplitAfter(strings.TrimSuffix(text, "\n")+"\n", "\n"), &node{Kind: strictyaml.Mapping}
	for _, section := range from.Fields {
		path, kind := Path{section.Key.Text}, section.Value.Kind
		before, _ := partsOf(section.Value, path)
		var after []part
		if merged := to.Get(section.Key.Text); merged != nil {
			after, _ = partsOf(merged, path)
		}
		was, is, fresh := byName(before), byName(after), &node{Kind: kind}
		for _, p := range before {
			if now := (part{p.name, p.key, is[p.name]}); now.value != p.value {
				replaceEntry(lines, p, now.addTo(&node{Kind: kind}))
			}
		}
		for _, p := range after {
			if was[p.name] == nil {
				p.addTo(fresh)
			}
		}
		if len(fresh.Fields)+len(fresh.Items) > 0 {
			part{key: section.Key, value: fresh}.addTo(added)
		}
	}
	if added.Fields != nil {
		lines = append(lines, "---\n# Kept from the version that was in force when this file was deployed.\n", written(added, ""))
	}
	return strings.Join(lines, "")
}

// replaceEntry puts a collection's one entry, if it has one, in the place of another. Other lines keep their numbers.
func replaceEntry(lines []string, old part, collection *node) {
	first := old.value.Line - 1
	if old.key != nil {
		first = old.key.Line - 1
	}
	depth := func(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
	indent := depth(lines[first])
	for at := first + 1; at < len(lines) && (depth(lines[at]) > indent || strings.TrimSpace(lines[at]) == ""); at++ {
		if depth(lines[at]) > indent {
			lines[at] = ""
		}
	}
	if lines[first] = ""; len(collection.Fields)+len(collection.Items) > 0 {
		lines[first] = written(collection, strings.Repeat(" ", indent))
	}
}

func written(n *node, indent string) string {
	var text strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(strictyaml.Write([]*node{n}), "---\n")) {
		text.WriteString(indent + line)
	}
	return text.String()
}
