package workspace

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// Outline is a file as a tree of hashes: its sections, their entries, and each entry's keys. It holds none of the
// values, and layout, comments and order make no difference to it. It is stored, so its hashes must not change.
type Outline struct {
	// Hash is empty for a part that is absent.
	Hash  string             `json:"hash"`
	Parts map[string]Outline `json:"parts,omitempty"`
}

// Outline returns the file's outline.
func (f *File) Outline() Outline { return f.outline }

// Path names a part of a file, such as agents, support, scopes.
type Path []string

// String joins the names with dots.
func (p Path) String() string { return strings.Join(p, ".") }

func (p Path) to(name string) Path { return append(slices.Clip(p), name) }

// isSet reports whether the path is that of a list whose items stand alone, in any order.
func (p Path) isSet() bool {
	return len(p) == 3 && p[0] == "agents" && slices.Contains([]string{"scopes", "destinations", "delegators"}, p[2]) ||
		p.String() == "boundaries.inside"
}

// part is a named piece of a mapping or a list. key is nil in a list.
type part struct {
	name       string
	key, value *node
}

// partsOf splits a value that can be changed piece by piece.
func partsOf(n *node, path Path) (parts []part, divisible bool) {
	switch {
	case n.Kind == strictyaml.Mapping && (len(path) < 3 || len(path) == 3 && path[0] == "agents" && path[2] == "risks"):
		for _, field := range n.Fields {
			parts = append(parts, part{field.Key.Text, field.Key, field.Value})
		}
	case n.Kind == strictyaml.List && (len(path) == 1 || path.isSet()):
		for _, item := range n.Items {
			name := item.Text
			if named := item.Get("name"); named != nil {
				name = named.Text
			} else if url := item.Get("url"); url != nil {
				// A webhook's address may hold a token.
				name = hashOf(url)[:8]
			}
			parts = append(parts, part{name: name, value: item})
		}
	default:
		return nil, false
	}
	return parts, true
}

func outlineOf(n *node, path Path) Outline {
	parts, divisible := partsOf(n, path)
	if !divisible {
		return Outline{Hash: hashOf(n)}
	}
	o := Outline{Parts: make(map[string]Outline, len(parts))}
	for _, p := range parts {
		o.Parts[p.name] = outlineOf(p.value, path.to(p.name))
	}
	var text []byte
	for _, name := range names(o.Parts) {
		text = append(strconv.AppendQuote(text, name), o.Parts[name].Hash...)
	}
	o.Hash = shortHash(text)
	return o
}

func hashOf(n *node) string { return shortHash(appendValue(nil, n)) }

func shortHash(text []byte) string {
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

func appendValue(text []byte, n *node) []byte {
	// Within a schema, quotes tell text from a number or a boolean.
	_, err := strconv.ParseFloat(n.Text, 64)
	quoted := n.Quoted && (err == nil || strings.EqualFold(n.Text, "true") || strings.EqualFold(n.Text, "false"))
	text = fmt.Appendf(text, "(%d %t %q", n.Kind, quoted, n.Text)
	for _, item := range n.Items {
		text = appendValue(text, item)
	}
	for _, field := range slices.SortedFunc(slices.Values(n.Fields), func(a, b strictyaml.Field) int { return strings.Compare(a.Key.Text, b.Key.Text) }) {
		text = appendValue(strconv.AppendQuote(text, field.Key.Text), field.Value)
	}
	return append(text, ')')
}

// Change is one part that differs between two files. Before and After stand for its values: "" if it is absent, and
// [Present] for one that the other file lacks.
type Change struct {
	Path          Path
	Before, After string
}

// Present is the state of a part that was added or is removed, whatever its value.
const Present = "present"

// Changes lists the smallest parts in which another outline differs.
func (o Outline) Changes(next Outline) []Change { return o.changesAt(nil, next) }

func (o Outline) changesAt(path Path, next Outline) (changes []Change) {
	switch {
	case o.Hash == next.Hash:
		return nil
	case path.isSet():
	case o.Hash == "":
		return []Change{{path, "", Present}}
	case next.Hash == "":
		return []Change{{path, Present, ""}}
	case len(o.Parts)+len(next.Parts) == 0:
		return []Change{{path, o.Hash, next.Hash}}
	}
	all := map[string]Outline{}
	maps.Copy(all, o.Parts)
	maps.Copy(all, next.Parts)
	for _, name := range names(all) {
		changes = append(changes, o.Parts[name].changesAt(path.to(name), next.Parts[name])...)
	}
	return changes
}
