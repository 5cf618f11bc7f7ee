package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/ledger"
)

const file = `version: 1
workspace: {id: acme}
connectors:
  shop: {type: http, url: "http://127.0.0.1:9000"}
actions:
  make: {connector: shop, operation: POST /notes, risk: write, creates: {kind: note, id: result.id}}
  edit: {connector: shop, operation: "PUT /notes/{id}", risk: write, changes: {kind: note, id: params.id}}
  delete: {connector: shop, operation: "DELETE /notes/{id}", risk: write, changes: {kind: note, id: params.id}}
agents:
  lead: {scopes: ["*"], budget: {cap: 100, per: day}}
  aide: {scopes: ["*"], within: lead}
`

var here = ledger.Connection{Identity: "here"}

func newView(t *testing.T) (ledger.View, *ledger.Memory) {
	t.Helper()
	f, err := workspace.Load(workspace.Source{Name: "w.yaml", Data: []byte(file)})
	if err != nil {
		t.Fatal(err)
	}
	memory := ledger.NewMemory(nil)
	return ledger.View{Source: memory, File: f, Now: time.Date(2026, 7, 15, 14, 0, 0, 0, time.UTC)}, memory
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func dollars(n int) action.Amount { return must(action.ParseAmount(fmt.Sprint(n))) }

func costing(n int) action.Facts {
	return action.Facts{Risks: []action.Risk{action.Spend}, Cost: &action.Money{Amount: dollars(n), Currency: "USD"}}
}

func onNote(v ledger.View, name, agent, id string, c ledger.Connection) ledger.Action {
	a := ledger.Action{Name: name, Target: v.File.Target(name), Agent: agent, AgentID: agent, Delegation: "d", Connection: c, Parameters: jsontext.Value(`{}`)}
	if a.Facts.Risks = []action.Risk{action.Write}; name != "make" {
		a.Facts.Changes = []action.Record{{Connector: "shop", Kind: "note", ID: id}}
	}
	return a
}

func made(id string) ledger.Event {
	return ledger.Event{State: action.Succeeded, Result: jsontext.Value(`{"id":"` + id + `"}`)}
}

func describe(c ledger.Changes) string {
	var lines []string
	for i, entries := range [][]ledger.Entry{c.Noted, c.Owned, c.Deleted} {
		for _, e := range entries {
			lines = append(lines, []string{"note", c.Owner + " owns", "delete"}[i]+" "+strings.Join(e, "/"))
		}
	}
	if r := c.Reservation; r != nil {
		lines = append(lines, fmt.Sprint("held ", r.Held, " ", r.Amount, " ", r.Accounts))
	}
	return strings.Join(lines, "; ")
}

func TestWhatEachEventChanges(t *testing.T) {
	v, _ := newView(t)
	message := func(approved bool, c ledger.Connection) ledger.Action {
		return ledger.Action{Delegation: "d", Approved: approved, Connection: c,
			Facts: action.Facts{Risks: []action.Risk{action.ExternalSend}, Outside: []string{"a@b.example", "#sales"}}}
	}
	buy := func(cost int) ledger.Action {
		return ledger.Action{Agent: "aide", Delegation: "d", Facts: costing(cost)}
	}
	reserved := buy(80)
	reserved.Reservation = must(v.Charge("aide", "d", dollars(80)))
	uncertain, moved := reserved, onNote(v, "edit", "lead", "7", here)
	uncertain.Uncertain, moved.Target = true, "elsewhere"
	upgraded := ledger.Connection{Identity: "here", AsAtUpgrade: true}
	success, approval := ledger.Event{State: action.Succeeded}, ledger.Event{State: action.Queued, PassesCheckpoint: true}
	for _, c := range []struct {
		name   string
		action ledger.Action
		event  ledger.Event
		want   string
	}{
		{"an approved message", message(true, here), success, "note contact/d/a@b.example; note contact/d/#sales/here"},
		{"a permitted message", message(false, here), success, ""},
		{"a message that may have gone", message(true, here), ledger.Event{State: action.Executing}, ""},
		{"a message of the first release", message(true, ledger.Connection{Identity: "here", BeforeUpgrade: true}), success, "note contact/d/a@b.example; note contact/d/#sales"},
		{"a new record", onNote(v, "make", "lead", "", upgraded), made("7"), "lead owns record/shop/note/7/here"},
		{"a result without the record", onNote(v, "make", "lead", "", here), success, ""},
		{"too long an id", onNote(v, "make", "lead", "", here), made(strings.Repeat("7", 1025)), ""},
		{"an edit", onNote(v, "edit", "lead", "7", here), success, ""},
		{"an edit that the file has moved", moved, success, "delete record/shop/note/7/here"},
		{"a deletion", onNote(v, "delete", "lead", "7", upgraded), success, "delete record/shop/note/7/here; delete record/shop/note/7"},
		{"a permit past the checkpoint", buy(80), ledger.Event{State: action.Queued}, "held true 80 [d aide lead]"},
		{"an approval past it", buy(80), approval, "note mark/lead/2026-07-15/100; held true 80 [d aide lead]"},
		{"an approval short of it", buy(79), approval, "held true 79 [d aide lead]"},
		{"a failure", reserved, ledger.Event{State: action.Failed}, "held false 80 [d aide lead]"},
		{"a return to the Inbox", reserved, ledger.Event{State: action.Held}, "held false 80 [d aide lead]"},
		{"a failure that may have had an effect", uncertain, ledger.Event{State: action.Failed}, ""},
		{"a success", reserved, success, ""},
	} {
		if got := describe(must(v.Effects(c.action, c.event))); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestSpendIsTheSumOfWhatMayHaveHappened(t *testing.T) {
	v, memory := newView(t)
	dice := rand.New(rand.NewPCG(1, 1))
	actions, costs, counts := make([]ledger.Action, 60), make([]int, 60), make([]bool, 60)
	for i := range actions {
		costs[i] = dice.IntN(20)
		actions[i] = ledger.Action{Agent: []string{"lead", "aide"}[i%2], Delegation: "d", Cap: new(dollars(50)), Facts: costing(costs[i]), Uncertain: i%5 == 0}
	}
	states := []action.State{action.Queued, action.Queued, action.Executing, action.Held, action.Succeeded, action.Failed, action.Denied}
	for step := range 2000 {
		i, state := dice.IntN(len(actions)), states[dice.IntN(len(states))]
		a := &actions[i]
		memory.Apply(a, must(v.Effects(*a, ledger.Event{State: state})))
		counts[i] = state == action.Queued || counts[i] && (a.Uncertain || state == action.Executing || state == action.Succeeded)
		others := 0
		for j, cost := range costs {
			if counts[j] && j != i {
				others += cost
			}
		}
		var got action.PolicyState
		want := []action.BudgetState{{Agent: "lead", Spent: dollars(others)}, {Spent: dollars(others)}}
		if err := v.Load(&got, *a); err != nil || !slices.Equal(got.Budgets, want) {
			t.Fatalf("step %d: got %v, %v, want %v", step, got.Budgets, err, want)
		}
	}
	v.Now = v.Now.AddDate(0, 0, 1)
	if budgets := must(v.Budgets("aide", "d", new(dollars(50)))); budgets[0].Spent.Amount != 0 || budgets[1].Spent.Amount == 0 {
		t.Errorf("the next day only the delegation's cap has spend, but got %v", budgets)
	}
}

func TestARecordBelongsToWhoeverLastMadeItUnderThatIdentity(t *testing.T) {
	v, memory := newView(t)
	dice := rand.New(rand.NewPCG(2, 2))
	pick := func(names ...string) string { return names[dice.IntN(len(names))] }
	owners, owned := map[string]string{}, 0
	for step := range 2000 {
		agent, id, c := pick("lead", "aide"), pick("1", "2", "3"), ledger.Connection{Identity: pick("here", "there")}
		c.AsAtUpgrade = c.Identity == "here"
		var state action.PolicyState
		if err := v.Load(&state, onNote(v, "edit", agent, id, c)); err != nil || (len(state.Created) == 1) != (owners[c.Identity+id] == agent) {
			t.Fatalf("step %d: %s owns %v, %v, but the owners are %v", step, agent, state.Created, err, owners)
		}
		owned += len(state.Created)
		a := onNote(v, pick("make", "edit", "delete"), agent, id, c)
		memory.Apply(&a, must(v.Effects(a, made(id))))
		switch a.Name {
		case "make":
			owners[c.Identity+id] = agent
		case "delete":
			delete(owners, c.Identity+id)
		}
	}
	if owned == 0 {
		t.Error("no record was ever owned")
	}
}
