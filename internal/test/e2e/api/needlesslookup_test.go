package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func withFileWrites(t *testing.T, rules string) string {
	return Edit(t, File, "  ledger.post:", `  files.write:
    connector: shop
    operation: POST /files
    risk: write
    floor: [publish]
    cost: {amount: lookup.price, unit: major}
    lookup: {action: orders.get, with: {order_id: params.path}}
  ledger.post:`, "rules:\n", "rules:\n"+rules)
}

func TestADenyThatNeedsNoLookupMakesNone(t *testing.T) {
	t.Parallel()
	w := Start(t, withFileWrites(t, `  - {name: no_secrets, actions: [files.write], if: 'lookup.locked || params.path == ".env"', then: deny}
  - {name: dear, actions: [files.write], if: 'cost == null || cost.amount > 5', then: deny}
  - {name: unowned, actions: [files.write], if: '!has(lookup.owner) || !(params.path in [lookup.name])', then: deny}
  - {name: watched, actions: [files.write], if: 'params.path == "a"', then: deny, shadow: true}
`))
	agent := w.Owner.Delegate("trusted")
	record := func(path, body string) { w.Shop.Next("/orders/"+path, Respond(http.StatusOK, body)) }
	record(".env", `{"secret":"hunter22"}`)
	denied := func(reason, path string) {
		t.Helper()
		calls := len(w.Shop.Calls(""))
		agent.Expect(action.Denied, reason, "files.write", `{"path":"`+path+`"}`)
		Equal(t, "lookups for "+reason, len(w.Shop.Calls("")), calls)
	}
	denied("rule.no_secrets", ".env")
	w.Owner.Post("/v1/explain", `{"agent":"trusted","action":"files.write","parameters":{"path":".env"}}`).Want(http.StatusOK, "rule.no_secrets")

	// Neither a rule that the lookup could turn, nor one in shadow, spares it.
	const open = `{"locked":false,"price":1,"owner":"me","name":"a"}`
	record("a", open)
	held := agent.Propose("files.write", `{"path":"a"}`)
	Equal(t, "with its record", held.State, action.Held)
	record("b", `{"locked":true,"price":1}`)
	agent.Expect(action.Denied, "rule.no_secrets", "files.write", `{"path":"b"}`)

	record("a", open)
	w.Owner.Answer(held.TraceID, "approve", `"parameters":{"path":".env"}`).Want(http.StatusConflict, "no_secrets")
	w.Owner.Answer(held.TraceID, "reject").Want(http.StatusOK)
	denied("limit.rejected", "a")
	w.Owner.Post("/v1/campaigns", `{"name":"freeze","then":"deny","actions":["files.write"]}`).Want(http.StatusOK)
	denied("campaign.freeze", "c")
	w.Owner.Post("/v1/delegations/"+agent.Delegation+"/pause", "").Want(http.StatusOK)
	denied("delegation.paused", "c")
	Lacks(t, strings.Join(w.Values(`SELECT body FROM payloads`), ""), "hunter22")
}

func TestAHoldThatCarriesADenyIsLookedUpOnlyOnceTheDenyIsGone(t *testing.T) {
	t.Parallel()
	first := func(rules string) string {
		return Edit(t, withFileWrites(t, rules), "currency: USD}", "currency: USD, precedence: first}")
	}
	w := Start(t, first("  - {name: no_secrets, actions: [files.write], if: 'params.path == \".env\"', then: deny}\n"))
	agent := w.Owner.Delegate("trusted")
	id := agent.Expect(action.Held, "floor.publish", "files.write", `{"path":".env"}`).TraceID
	w.Owner.Answer(id, "approve").Want(http.StatusConflict, "no_secrets")
	Equal(t, "calls", len(w.Shop.Calls("")), 0)

	w.Owner.Apply(w.Fill(first(""))).Want(http.StatusOK)
	w.Shop.Next("/orders/.env", Respond(http.StatusOK, `{"price":2}`), Respond(http.StatusOK, `{"price":2}`))
	w.Owner.Answer(id, "approve").Want(http.StatusConflict, "changed")
	w.Owner.Approve(id)
	agent.Await(id, action.Succeeded)
}

func TestTheEngineIsAskedBeforeALookupThatAddsNoFacts(t *testing.T) {
	opa := startOPA(t)
	file := withEngine(withFileWrites(t, ""), opa.url, "20s")
	w := Start(t, Edit(t, file, "    cost: {amount: lookup.price, unit: major}\n", ""))
	agent := w.Owner.Delegate("trusted")
	opa.says(always("deny", "secret"))
	agent.Expect(action.Denied, "external.secret", "files.write", `{"path":".env"}`)
	Equal(t, "lookups", len(w.Shop.Calls("")), 0)

	w.Owner.Apply(w.Fill(file)).Want(http.StatusOK)
	w.Shop.Next("/orders/a", Respond(http.StatusOK, `{"price":2}`))
	opa.says(`verdict := {"decision": "deny", "reason": input.facts.cost.amount}`)
	agent.Expect(action.Denied, "external.2.00", "files.write", `{"path":"a"}`)
}
