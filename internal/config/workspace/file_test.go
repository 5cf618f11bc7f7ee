package workspace_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

func TestTheStarterCanOnlyHandWorkToPeople(t *testing.T) {
	f := mustLoad(t, string(workspace.Starter()))
	if a := f.Agents["starter"]; f.ID != "default" || len(f.Actions) != 2 || !a.InScope(action.CreateTask) || !a.InScope(action.RequestScope) {
		t.Errorf("got %+v", f)
	}
}

func TestTheOperatorsPartIsComparedByMeaning(t *testing.T) {
	text := base + "boundaries: {inside: [a.example, b.example], keep_inside: {k: x}}\n" + post(`risk: [write, spend], to: params.a+"b", `+
		`cost: {amount: params.a, unit: major}, schema: {required: [a], maxProperties: 2}, creates: {kind: k, id: result.id}, `+
		`when: [{if: params.a == 1, floor: publish}], lookup: {action: orders.get, with: {id: params.a}}`)
	f := mustLoad(t, text)
	for _, c := range []struct {
		from, to string
		same     bool
	}{
		{"[write, spend]", "[Spend, write]", true},
		{`params.a+"b"`, "params.a + 'b'", true},
		{"required: [a], maxProperties: 2", "maxProperties: 2, required: ['a']", true},
		{"a.example, b.example", "b.example, a.example", true},
		{"type: http", "timeout: 30s, type: http", true},
		{"scopes: [orders.get]", "scopes: []", true},
		{"9000", "9001", false},
		{"type: http", "headers: {A: {env: B}}, type: http", false},
		{"POST /x", "POST /y", false},
		{"[write, spend]", "write", false},
		{`+"b"`, `+"c"`, false},
		{"major", "minor", false},
		{"maxProperties: 2", "maxProperties: 3", false},
		{"result.id", "result.key", false},
		{"== 1", "== 2", false},
		{"publish", "commitment", false},
		{"{id: params.a}", "{id: params.b}", false},
		{"b.example", "c.example", false},
		{"{k: x}", "{k: y}", false},
	} {
		if got := f.SameOperatorPart(mustLoad(t, strings.Replace(text, c.from, c.to, 1))); got != c.same {
			t.Errorf("%s to %s: got %t", c.from, c.to, got)
		}
	}
}

func TestAddingAScopeKeepsTheLayout(t *testing.T) {
	for before, after := range map[string]string{
		"a: {scopes: [orders.get]} # é": `a: {scopes: [orders.get, "messaging.*"]} # é`,
		"a: {scopes: ['orders.get', ]}": `a: {scopes: ['orders.get', "messaging.*", ]}`,
		"a: {scopes: []}":               `a: {scopes: ["messaging.*"]}`,
		"a: {}":                         `a: {scopes: ["messaging.*"]}`,
		"a: {rate: 1}":                  `a: {scopes: ["messaging.*"], rate: 1}`,
		"a:\n    rate: 1":               "a:\n    scopes: [\"messaging.*\"]\n    rate: 1",
		"a:\n    scopes:\n    - orders.get # why\n ": "a:\n    scopes:\n    - orders.get # why\n    - \"messaging.*\"\n ",
	} {
		f, err := mustLoad(t, base+"agents:\n  "+before).WithScope("a", "messaging.*")
		if err != nil {
			t.Fatal(err)
		}
		if string(f.Text()) != base+"agents:\n  "+after {
			t.Errorf("%s became\n%s", before, f.Text())
		}
	}
}

func TestPromise6AScopeReachesOneAgentAndStaysText(t *testing.T) {
	f := mustLoad(t, base+"agents: {a: {scopes: &shared [orders.get]}, b: {scopes: *shared}, c: {within: support}}")
	for agent, other := range map[string]string{"a": "b", "b": "a"} {
		wider, err := f.WithScope(agent, "*")
		if err != nil {
			t.Fatal(err)
		}
		if !wider.Agents[agent].InScope("messaging.send") || wider.Agents[other].InScope("messaging.send") || !wider.SameOperatorPart(f) {
			t.Errorf("got\n%s", wider.Text())
		}
	}
	for _, c := range [][3]string{
		{"a", "orders.get], risks: {spend: permit}, destinations: [x", "matches no action"},
		{"a", "orders.get\n", "matches no action"},
		{"nobody", "*", "no agent"},
		{"c", "messaging.send", "outside the scopes"},
	} {
		_, err := f.WithScope(c[0], c[1])
		wantError(t, c[1], err, c[2])
	}
}

func TestTargetsSayWhereAnActionGoes(t *testing.T) {
	f := mustLoad(t, base)
	for name, want := range map[string]string{
		"orders.get":     "GET /orders/{id} at http://127.0.0.1:9000",
		"messaging.send": "send at smtp://127.0.0.1:1025 from a@acme.example",
		"tasks.create":   "built-in tasks.create",
		"none":           "",
	} {
		if got := f.Target(name); got != want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestCreatedRecords(t *testing.T) {
	f := mustLoad(t, base+post("risk: write, creates: {kind: note, id: result.id}, "+
		"when: [{if: params.copy, creates: {kind: copy, id: 'result.copies.map(c, c.id)'}}]"))
	for _, c := range []struct {
		parameters, result string
		risk               action.Risk
		want               string
	}{
		{`{"copy":false}`, `{"id":9007199254740993,"size":1e999}`, action.Write, "[{shop note 9007199254740993}] <nil>"},
		{`{"copy":true}`, `{"id":"a","copies":[{"id":1,"price":1.5}]}`, action.Write, "[{shop note a} {shop copy 1}] <nil>"},
		{`{"copy":false}`, `{"id":"a"}`, action.Destructive, "[] <nil>"},
		{`{"copy":false}`, `{"id":18446744073709551617}`, action.Write, "too large"},
		{`{"copy":false}`, `{"id":7.0}`, action.Write, "digits alone"},
		{`{"copy":false}`, `{"id":""}`, action.Write, "not empty"},
		{`{"copy":false}`, ``, action.Write, "cannot be worked out"},
	} {
		records, err := f.Actions["x"].Created(jsontext.Value(c.parameters), jsontext.Value(c.result), action.Facts{Risks: []action.Risk{c.risk}})
		if got := fmt.Sprint(records, err); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.result, got, c.want)
		}
	}
}

func TestPeriodsFollowTheWorkspacesCalendar(t *testing.T) {
	for _, c := range [][4]string{
		{"America/New_York", "day", "2026-07-15T03:59:00Z", "2026-07-14T04:00:00Z"},
		{"America/New_York", "week", "2026-03-08T20:00:00Z", "2026-03-02T05:00:00Z"},
		{"America/New_York", "month", "2026-08-01T03:59:00Z", "2026-07-01T04:00:00Z"},
		{"UTC", "week", "2026-01-01T00:00:00Z", "2025-12-29T00:00:00Z"},
		{"America/Sao_Paulo", "day", "2018-11-04T15:00:00Z", "2018-11-04T03:00:00Z"}, // Midnight was skipped.
		{"Asia/Amman", "day", "2021-10-29T12:00:00Z", "2021-10-28T21:00:00Z"},        // Midnight came twice.
	} {
		now, err := time.Parse(time.RFC3339, c[2])
		if err != nil {
			t.Fatal(err)
		}
		zone := mustLoad(t, base+"workspace: {timezone: "+c[0]+"}").Location
		if got := (&workspace.Budget{Per: c[1]}).Start(now, zone).UTC().Format(time.RFC3339); got != c[3] {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func TestCampaignsAreCheckedStrictly(t *testing.T) {
	f := mustLoad(t, base)
	for want, c := range map[string]action.Campaign{
		"cannot be a name":  {Name: "a b", Then: action.Hold},
		"only tighten":      {Name: "a", Then: action.Permit},
		"does not compile":  {Name: "a", Then: action.Hold, If: "1 +"},
		"no parameter":      {Name: "a", Then: action.Hold, If: "params.too == 1", Actions: []string{"messaging.*"}},
		"matches no action": {Name: "a", Then: action.Hold, Actions: []string{"x"}},
		"covers nothing":    {Name: "a", Then: action.Hold, Actions: []string{}},
		"covers nobody":     {Name: action.KillSwitch, Agents: []string{}},
		"no agent":          {Name: action.KillSwitch, Agents: []string{"x"}},
		"denies everything": {Name: action.KillSwitch, Actions: []string{"orders.get"}},
	} {
		wantError(t, c.Name, f.CheckCampaign(c), want)
	}
	for _, c := range []action.Campaign{
		{Name: action.KillSwitch, Agents: []string{"support"}},
		{Name: "a", Then: action.Deny, If: `params.?subject.orValue("") == "x"`},
	} {
		if err := f.CheckCampaign(c); err != nil {
			t.Error(err)
		}
	}
}
