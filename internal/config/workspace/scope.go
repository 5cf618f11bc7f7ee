package workspace

import (
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// WithScope returns the file with one more scope for one agent. It edits the text in place, which keeps the comments.
// Where that would change anything else, as with a list that an alias shares, it writes the file afresh.
func (f *File) WithScope(agent, scope string) (*File, error) {
	const name = "workspace.yaml"
	a := f.Agents[agent]
	if a == nil {
		return nil, unknown("agent", agent, f.Agents)
	}
	// Matching an action leaves only the characters of action names and "*".
	if _, err := f.Match(scope); err != nil {
		return nil, err
	}
	if slices.Contains(a.Scopes, scope) {
		return f, nil
	}
	r := strictyaml.Reader{Stored: true}
	documents := r.Parse(name, string(f.text))
	var edited string
	for i, document := range documents {
		if n := document.Get("agents").Get(agent); n != nil {
			edited = insertScope(string(f.text), n, strconv.Quote(scope))
			scopes := &node{Kind: strictyaml.List, Items: slices.Clone(n.Get("scopes").Elements())}
			scopes.Items = append(scopes.Items, &node{Kind: strictyaml.Scalar, Text: scope, Quoted: true})
			documents[i] = with(document, scopes, "agents", agent, "scopes")
		}
	}
	text := strictyaml.Write(documents)
	if strictyaml.Write(r.Parse(name, edited)) == text && r.Err() == nil {
		text = edited
	}
	return LoadAsIs(Source{name, []byte(text)})
}

// with returns a copy of a mapping that has the value at the path. A new key comes first.
func with(n, value *node, path ...string) *node {
	if len(path) == 0 {
		return value
	}
	changed := *n
	changed.Fields = slices.Clone(n.Fields)
	i := slices.IndexFunc(n.Fields, func(f strictyaml.Field) bool { return f.Key.Text == path[0] })
	if i < 0 {
		i, changed.Fields = 0, slices.Insert(changed.Fields, 0, strictyaml.Field{Key: &node{Kind: strictyaml.Scalar, Text: path[0]}})
	}
	changed.Fields[i].Value = with(changed.Fields[i].Value, value, path[1:]...)
	return &changed
}

// insertScope makes the edit that suits the usual layouts. The caller checks what the result means.
func insertScope(text string, agent *node, quoted string) string {
	lines := strings.Split(text, "\n")
	insert := func(at *node, skip int, addition string) string {
		if at.Line > len(lines) {
			return text
		}
		line := []rune(lines[at.Line-1])
		cut := min(len(line), at.Column-1+skip)
		lines[at.Line-1] = string(line[:cut]) + addition + string(line[cut:])
		return strings.Join(lines, "\n")
	}
	scopes := agent.Get("scopes")
	switch {
	case scopes == nil && !agent.Flow:
		return insert(agent, 0, "scopes: ["+quoted+"]\n"+strings.Repeat(" ", agent.Column-1))
	case scopes == nil && len(agent.Fields) == 0:
		return insert(agent, len("{"), "scopes: ["+quoted+"]")
	case scopes == nil:
		return insert(agent, len("{"), "scopes: ["+quoted+"], ")
	case len(scopes.Items) == 0:
		return insert(scopes, len("["), quoted)
	}
	last := scopes.Items[len(scopes.Items)-1]
	switch {
	case !scopes.Flow:
		return insert(last, len(text), "\n"+strings.Repeat(" ", scopes.Column-1)+"- "+quoted)
	case last.Quoted:
		return insert(last, len(last.Text)+len(`""`), ", "+quoted)
	default:
		return insert(last, len(last.Text), ", "+quoted)
	}
}
