package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const evaluationFile = `version: 1
workspace: {id: acme}
connectors: {shop: {type: http, url: SHOP_URL}}
actions:
  get: {connector: shop, operation: GET /orders/1, risk: read}
  post: {connector: shop, operation: POST /posts, risk: write, to: 'params.?to.orValue([])', summary: "'A post'"}
  amend: {connector: shop, operation: POST /amend, risk: write, lookup: {action: get}}
agents: {writer: {scopes: ["*"], destinations: ["*"]}, reader: {scopes: [get]}}
rules:
  - {name: late, then: hold, actions: [post, amend], if: 'now > timestamp(0) && has(params.l) && params.l.all(x, params.l.all(y, x == y))'}
`

func hosts(count int) string {
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf(`"https://h%d.example"`, i))
	}
	return `{"to":[` + strings.Join(all, ",") + "]}"
}

func TestALargeProposalThatIsDeniedAnywayIsNotEvaluated(t *testing.T) {
	t.Parallel()
	w := Start(t, evaluationFile)
	writer, reader := w.Owner.Delegate("writer"), w.Owner.Delegate("reader")
	explained := func(status action.Status) string { return w.Owner.Get("/v1/explain/" + status.TraceID).Want(200).Body }

	Lacks(t, explained(reader.Expect(action.Denied, "deny.scope", "post", hosts(5000))), "A post")
	Contains(t, explained(reader.Expect(action.Denied, "deny.scope", "post", hosts(2))), "A post")
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	Lacks(t, explained(writer.Expect(action.Denied, "campaign.kill_switch", "post", hosts(5000))), "A post")
	w.Owner.Do("DELETE", "/v1/campaigns/kill_switch", "")
	Contains(t, explained(writer.Expect(action.Succeeded, "policy.write", "post", hosts(5000))), "A post")
	Contains(t, writer.Expect(action.Denied, "invalid.parameters", "post", hosts(5001)).Explanation, "up to 5000 recipients")
}

func TestRulesThatAreTooSlowForTheLockStillDecide(t *testing.T) {
	t.Parallel()
	w := Start(t, evaluationFile)
	writer := w.Owner.Delegate("writer")
	zeros := func(count int, last string) string { return `{"l":[` + strings.Repeat("0,", count) + last + "]}" }
	w.Shop.Next("/orders/1", Respond(200, `{}`), Respond(200, `{}`))
	for _, name := range []string{"post", "amend"} {
		id := writer.Expect(action.Held, "rule.late", name, zeros(100, "0")).TraceID
		w.Owner.Approve(id)
		writer.Await(id, action.Succeeded)
	}
	Contains(t, writer.Expect(action.Denied, "engine.error", "post", zeros(2000, "0")).Explanation, "steps")
	w.Owner.Post("/v1/campaigns", `{"name":"ones","then":"deny","actions":["post"],"if":"params.l.exists(x, params.l.exists(y, x + y == 2))"}`).Want(200)
	writer.Expect(action.Denied, "campaign.ones", "post", zeros(100, "1"))
	writer.Expect(action.Succeeded, "policy.write", "post", zeros(100, "3"))
}

func TestTheLocalGateEvaluatesALargeProposalOutOfScope(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Node = w.Run(localGate(w, evaluationFile))
	w.Owner = w.SignIn(OwnerEmail, "")
	w.Owner.NewAgent("reader", "{}").Expect(action.Succeeded, "gate.local", "post", hosts(1000))
}
