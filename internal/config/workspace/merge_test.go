package workspace_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/workspace"
)

const deployed = `version: 1
workspace: {id: a}
connectors:
  c: # The shop.
    type: http
    url: https://x.example
    timeout: 5s
actions:
  x: {connector: c, operation: POST /x, risk: write}
  y: {connector: c, operation: POST /y, risk: write}
agents:
  # Our one agent.
  a:
    scopes: [x]

    budget: {cap: 500, per: day}
rules:
  - name: first
    actions: [x]
    then: hold
  - {name: last, actions: [x], then: hold}
`

func TestMerge(t *testing.T) {
	type edit [2]string
	slower, deny := edit{"5s", "9s"}, edit{"rules:\n", "rules:\n  - {name: no, actions: [y], then: deny}\n"}
	for _, c := range []struct {
		name          string
		stored, given edit
		// want is the kept paths, or the conflict. A merged file must mean both edits.
		want     string
		comments bool
	}{
		{"nothing to keep", edit{"agents:", "# New words.\nagents:"}, slower, "[]", true},
		{"an added rule", deny, slower, "[rules.no]", true},
		{"the same on both sides", deny, deny, "[]", true},
		{"a changed rule", edit{"    then: hold", "    then: deny"}, slower, "[rules.first]", true},
		{"a removed rule", edit{"  - {name: last, actions: [x], then: hold}\n", ""}, deny, "[rules.last]", true},
		{"two keys of one agent", edit{"cap: 500", "cap: 5"}, edit{"scopes: [x]", "scopes: [x, y]"}, "[agents.a.budget]", true},
		{"two scopes", edit{"scopes: [x", "scopes: [y, x"}, edit{"x]\n\n", "x, tasks.create]\n\n"}, "[agents.a.scopes.y]", true},
		{"a new section", edit{"rules:", "approvals: {pause: false}\nrules:"}, slower, "[approvals.pause]", true},
		{"a key in braces", edit{"{id: a}", "{id: a, shadow: true}"}, edit{"{id: a", "{name: A, id: a"}, "[workspace.shadow]", true},
		{"a changed key in braces", edit{"{id: a}", "{id: b}"}, slower, "[workspace.id]", false},
		{"one key", edit{"cap: 500", "cap: 5"}, edit{"per: day", "per: week"}, "conflict [agents.a.budget]", false},
		{"two halves of a rule", edit{"    then: hold", "    then: deny"}, edit{"    actions: [x]", "    actions: [y]"}, "conflict [rules.first]", false},
		{"removed and changed", edit{"last, actions: [x]", "last, actions: [y]"}, edit{"  - {name: last, actions: [x], then: hold}\n", ""}, "conflict [rules.last]", false},
		{"a rule about what is gone", deny, edit{"  y: {connector: c, operation: POST /y, risk: write}\n", ""}, "conflict []", false},
	} {
		with := func(edits ...edit) *workspace.File {
			text := deployed
			for _, e := range edits {
				if !strings.Contains(text, e[0]) {
					t.Fatalf("%s: the file lacks %q", c.name, e[0])
				}
				text = strings.Replace(text, e[0], e[1], 1)
			}
			return loadAsIs(t, text)
		}
		merged, kept, err := workspace.Merge(with().Outline(), with(c.stored), with(c.given))
		got := fmt.Sprint(kept)
		if conflict, ok := errors.AsType[workspace.Conflict](err); ok {
			got = fmt.Sprint("conflict ", conflict.Paths)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		} else if err == nil && c.stored != c.given && merged.Outline().Hash != with(c.stored, c.given).Outline().Hash ||
			err == nil && strings.Contains(string(merged.Text()), "# Our one agent.") != c.comments {
			t.Errorf("%s: merged to\n%s", c.name, merged.Text())
		}
	}
}
