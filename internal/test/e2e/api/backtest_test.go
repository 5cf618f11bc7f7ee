package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/evaluate/backtest"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

type replay struct {
	backtest.Summary
	changes []backtest.Change
}

func backtestOf(w *World, file string) (r replay) {
	w.T.Helper()
	var last backtest.Event
	for line := range strings.Lines(w.Owner.Post("/v1/backtest", w.Fill(file)).Want(200, `{"progress":`).Body) {
		last = backtest.Event{}
		Must(w.T, json.Unmarshal([]byte(line), &last))
		if last.Change != nil {
			r.changes = append(r.changes, *last.Change)
		}
	}
	Equal(w.T, "the summary comes last", last.Summary != nil, true)
	r.Summary = *last.Summary
	return r
}

// of gives what has become of each action's verdict, with "=" for one that stays.
func (r replay) of(ids ...string) string {
	now := map[string]string{}
	for _, change := range r.changes {
		now[change.TraceID] = change.Now.Reason
	}
	said := make([]string, len(ids))
	for i, id := range ids {
		if said[i] = now[id]; said[i] == "" {
			said[i] = "="
		}
	}
	return strings.Join(said, " ")
}

func TestABacktestRebuildsBudgetsInOrderAndExecutesNothing(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("buyer")
	var ids []string
	w.Shop.Next("/address-checks", Respond(400, `{}`))
	for _, amount := range []string{"20", "20", "22", "5", "10", "3"} {
		ids = append(ids, agent.Propose("addresses.verify", price(amount)).TraceID)
	}
	w.Clock.Advance(20 * day)
	w.Owner = w.SignIn(OwnerEmail, "")
	ids = append(ids, agent.Propose("addresses.verify", price("30")).TraceID)
	before, calls := w.Dump(), len(w.Shop.Calls("/"))

	// The first failed and the fifth would be denied, so neither counts. The mark is passed once, and August starts afresh.
	lower := backtestOf(w, Edit(t, File, "cap: 100", "cap: 50"))
	Equal(t, "a lower cap", lower.of(ids...), "= = budget.checkpoint = budget.hard_stop = =")
	Equal(t, "summary", fmt.Sprint(lower.Replayed, lower.Changed, lower.Tighter, lower.Looser), "8 2 2 0")
	Equal(t, "the database is as it was", w.Dump() == before, true)
	Equal(t, "calls", len(w.Shop.Calls("/")), calls)
}

func TestABacktestCountsWhatWouldNowRun(t *testing.T) {
	t.Parallel()
	file := withLookups(t, Edit(t, File, "cap: 500", "cap: 100"))
	w := Start(t, file)
	agent := w.Owner.Delegate("support")
	stock(w, `"total":70`, `"total":1`, `"total":40`)
	rejected := agent.Propose("orders.reship", order).TraceID
	w.Owner.Answer(rejected, "approve").Want(409, "problem:changed")
	w.Owner.Answer(rejected, "reject").Want(200)
	later := agent.Expect(action.Held, "policy.spend", "orders.reship", `{"order_id":"W1","again":true}`).TraceID

	looser := backtestOf(w, Edit(t, file, "risks: {external_send: permit}", "risks: {external_send: permit, spend: permit}"))
	Equal(t, "the first would have spent the budget", looser.of(rejected, later), "policy.spend budget.hard_stop")
	Equal(t, "what a person rejected", looser.Shifts[0].Rejected, 1)
}

func TestABacktestRebuildsFirstMessagesAndOwnership(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", Respond(200, `{"id":"n1"}`))
	ids := []string{
		w.Approved(agent, action.Succeeded, "messaging.send", `{"to":"ann@customer.example","subject":"Sale","body":"b"}`).TraceID,
		agent.Expect(action.Succeeded, "policy.external_send", "messaging.send", mailTo("ann@customer.example")).TraceID,
		agent.Expect(action.Succeeded, "policy.external_send", "messaging.send", mailTo("ann@customer.example")).TraceID,
		agent.Expect(action.Succeeded, "policy.write", "notes.create", note).TraceID,
		agent.Expect(action.Succeeded, "policy.destructive", "notes.delete", `{"id":"n1"}`).TraceID,
		agent.Expect(action.Held, "floor.foreign_record", "notes.delete", `{"id":"n1"}`).TraceID,
	}
	Equal(t, "without the first of each", backtestOf(w, Edit(t, File, "rules:\n", `rules:
  - {name: no_sales, actions: [messaging.send], if: params.subject == "Sale", then: deny}
  - {name: no_notes, actions: [notes.create], then: deny}
`)).of(ids...), "rule.no_sales floor.first_message = rule.no_notes floor.foreign_record =")
}

func TestABacktestKeepsNewAgentsBudgetsApart(t *testing.T) {
	t.Parallel()
	file := Edit(t, File, "  helper:\n", "  second: {scopes: [addresses.verify], risks: {spend: permit}}\n  helper:\n")
	w := Start(t, file)
	for _, name := range []string{"buyer", "second"} {
		w.Owner.Delegate(name).Expect(action.Succeeded, "policy.spend", "addresses.verify", price("30"))
	}
	const boss = ": {scopes: ['*'], risks: {spend: permit}, budget: {cap: 50, per: month}}\n"
	got := backtestOf(w, Edit(t, file, "  buyer:\n", "  one"+boss+"  two"+boss+"  buyer:\n    within: one\n", "second: {", "second: {within: two, ", "within: buyer", "within: one"))
	Equal(t, "reasons", got.changes[0].Now.Reason+" "+got.changes[1].Now.Reason, "policy.assistant policy.assistant")
}

func TestABacktestSaysWhatItCouldNotReplay(t *testing.T) {
	t.Parallel()
	plain := withLookups(t, File)
	file := withEngine(plain, "SHOP_URL/engine", "20s")
	w := Start(t, file)
	agent := w.Owner.Delegate("buyer")
	permit := Respond(200, `{"result":{"decision":"permit"}}`)
	w.Shop.Next("/engine", permit, permit)
	agent.Expect(action.Denied, "deny.scope", "orders.cancel", order)
	agent.Expect(action.Denied, "deny.scope", "ledger.post", `{}`)
	agent.Expect(action.Succeeded, "policy.read", "orders.get", order)
	erased := agent.Propose("notes.create", note).TraceID
	w.SQL(`DELETE FROM payloads WHERE seq IN (SELECT seq FROM trail WHERE trace_id = '` + erased + `')`)
	calls := len(w.Shop.Calls("/"))

	wider := backtestOf(w, Edit(t, file, "scopes: [addresses.verify, orders.get, notes.create]", `scopes: ["*"]`))
	Equal(t, "wider", fmt.Sprint(wider.Replayed, wider.Changed, wider.NotReplayed), "2 0 map[it needs a lookup that was not made at the time:1 "+
		"it needs the external engine, which was not asked at the time:1 its payload has been erased:1]")
	other := backtestOf(w, withEngine(plain, "SHOP_URL/another", "20s"))
	Contains(t, fmt.Sprint(other.NotReplayed), "not asked at the time:1")
	Equal(t, "calls", len(w.Shop.Calls("/")), calls)

	w.Owner.Post("/v1/backtest", "version: 1\nrulez: []").Want(400, "rulez")
	w.Owner.Post("/v1/backtest", w.Fill(Edit(t, file, "id: acme", "id: rival"))).Want(403)
	w.Owner.NewToken(`["read","apply"]`).Post("/v1/backtest", w.Fill(file)).Want(200, `"summary"`)
}

func TestABacktestPassesTheMarkOfTheCapAtApproval(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	w.Owner.Delegate("trusted")
	agent := w.Owner.NewAgent("trusted", `{"cap":"10"}`)
	id := agent.Expect(action.Held, "budget.checkpoint", "addresses.verify", price("9")).TraceID
	w.Owner.Do("PATCH", "/v1/delegations/"+agent.Delegation, `{"toggles":{"cap":"11"}}`).Want(200)
	w.Owner.Approve(id)
	agent.Expect(action.Succeeded, "policy.spend", "addresses.verify", price("1"))
	Equal(t, "changes", backtestOf(w, File).Changed, 0)
}

func TestABacktestSpendsNothingOnAHoldThatCarriesADeny(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("buyer")
	big, small := agent.Propose("addresses.verify", price("60")).TraceID, agent.Propose("addresses.verify", price("1")).TraceID
	candidate := Edit(t, withRule(t, "{name: dear, actions: [addresses.verify], if: cost.amount > 10, then: hold}"),
		"cap: 100", "cap: 50", "currency: USD}", "currency: USD, precedence: first}")
	Equal(t, "verdicts", backtestOf(w, candidate).of(big, small), "rule.dear =")
}

func TestABacktestFollowsAReadThatWasEditedIntoMore(t *testing.T) {
	t.Parallel()
	file := Edit(t, withRule(t, "{name: ask, actions: [notes.create], then: hold}"), "risk: write\n    creates: {kind: note, id: result.id}", "risk: read",
		"floor: [publish]", "risk: write, creates: {kind: note, id: result.id}")
	w := Start(t, file)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", Respond(200, `{"id":"n1"}`))
	id := agent.Propose("notes.create", note).TraceID
	w.Owner.Answer(id, "approve", editTo(`{"public":true}`)).Want(200)
	agent.Await(id, action.Succeeded)
	agent.Expect(action.Succeeded, "policy.destructive", "notes.delete", `{"id":"n1"}`)
	Equal(t, "changes", backtestOf(w, file).Changed, 0)
}

func TestABacktestReadsOnPastLargeResults(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	for range 3 {
		w.Shop.Next("/orders/W1", Respond(200, `"`+strings.Repeat("x", 5<<20)+`"`))
		agent.Expect(action.Succeeded, "policy.read", "orders.get", order)
	}
	Equal(t, "changes", backtestOf(w, withRule(t, "{name: ask, actions: [orders.get], then: hold}")).Changed, 3)
}
