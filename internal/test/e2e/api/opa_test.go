package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// unusedAddress returns a loopback address that the test has just let go of.
type engine struct {
	*Client
	url  string
	stop func()
}

// startOPA runs a real OPA server with no policy yet.
func startOPA(t *testing.T) engine {
	t.Parallel()
	Needs(t, "opa", "go install github.com/open-policy-agent/opa@v1.22.4")
	address := UnusedAddress(t)
	// The version check is the only thing that OPA reports home.
	server := exec.CommandContext(t.Context(), "opa", "run", "--server", "--addr", address, "--skip-version-check", "--log-level", "error")
	Must(t, server.Start())
	e := engine{NewClient(t, "http://"+address, ""), "http://" + address + "/v1/data/gate/verdict", func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}}
	t.Cleanup(e.stop)
	Eventually(t, "OPA is up", func() bool { return e.Get("/health").Status == http.StatusOK })
	return e
}

func (e engine) says(rego string) {
	e.T.Helper()
	e.Do(http.MethodPut, "/v1/policies/gate", "package gate\n"+rego).Want(200)
}

func always(decision, reason string) string {
	return fmt.Sprintf(`verdict := {"decision": %q, "reason": %q}`, decision, reason)
}

func withEngine(file, url, timeout string) string {
	return file + fmt.Sprintf("\nengine: {type: opa, url: %q, timeout: %s}\n", url, timeout)
}

func TestTheEngineCanOnlyTighten(t *testing.T) {
	opa := startOPA(t)
	w := Start(t, withEngine(File, opa.url, "20s"))
	agent := w.Owner.Delegate("support")

	opa.says(always("permit", "fine"))
	agent.Expect(action.Succeeded, "policy.write", "notes.create", note)
	agent.Expect(action.Held, "floor.money", "payments.refund", refund)
	agent.Expect(action.Denied, "deny.scope", "contracts.sign", `{}`)

	opa.says(always("hold", "look"))
	agent.Expect(action.Held, "external.look", "notes.create", note)
	opa.says(always("deny", "not for ann@customer.example"))
	agent.Expect(action.Denied, "external.unnamed", "notes.create", note)
	Lacks(t, w.Owner.Get("/v1/trail/export").Want(200).Body, "ann@")

	opa.says(`verdict := {"decision": "deny", "reason": concat("-", [input.tenant_id, input.agent_id, input.action, input.parameters.order_id,
		input.facts.risks[0], input.facts.cost.amount, object.get(input.context, "mood", "none")])}`)
	agent.Expect(action.Denied, "external.acme-support-payments.refund-W1-spend-19.99-none", "payments.refund", refund)
	Equal(t, "calls", len(w.Shop.Calls("/")), 1)
}

func TestEveryEngineFailureIsARecordedDeny(t *testing.T) {
	for name, keys := range map[string]string{
		"strictest": "", "first": ", precedence: first", "shadow": ", shadow: true", "first in shadow": ", precedence: first, shadow: true",
	} {
		t.Run(name, func(t *testing.T) {
			opa, file := startOPA(t), Edit(t, File, "currency: USD}", "currency: USD"+keys+"}")
			w := Start(t, withEngine(file, opa.url, "20s"))
			agent := w.Owner.Delegate("support")
			denied := func(reason string) {
				t.Helper()
				for name, parameters := range map[string]string{"orders.get": order, "payments.refund": refund} {
					id := agent.Expect(action.Denied, reason, name, parameters).TraceID
					rows := All[trail.Row](w.Owner, "/v1/trail?trace_id="+id)
					Equal(t, "rows", fmt.Sprint(len(rows), " ", rows[0].Enforced, " ", rows[0].Reason), "1 deny "+reason)
				}
			}
			denied("engine.error")
			for _, rego := range []string{
				always("permit", "x") + ` if input.never`,
				always("permit", "x") + " if input.action\n" + always("permit", "y") + " if input.action",
				"default " + always("permit", "x") + "\n" + always("deny", "y") + " if to_number(input.action) > 1",
				always("allow", "x"), `verdict := true`, `verdict := {}`,
			} {
				opa.says(rego)
				denied("engine.error")
			}

			stall, _ := Stall(t)
			slow := httptest.NewServer(stall)
			t.Cleanup(slow.Close)
			opa.says(always("permit", "x") + fmt.Sprintf(` if http.send({"method": "GET", "url": %q, "timeout": "1m"})`, slow.URL))
			w.Owner.Apply(w.Fill(withEngine(file, opa.url, "100ms"))).Want(200)
			denied("engine.timeout")

			opa.stop()
			w.Owner.Apply(w.Fill(withEngine(file, opa.url, "20s"))).Want(200)
			denied("engine.unreachable")
			Equal(t, "calls", len(w.Shop.Calls("/")), 0)
			w.Owner.Get("/v1/requests").Want(200, `"items":[]`)
		})
	}
}

func TestTheEngineIsAskedAgainOnApproval(t *testing.T) {
	opa := startOPA(t)
	w := Start(t, withEngine(File, opa.url, "20s"))
	agent := w.Owner.Delegate("support")
	opa.says(always("hold", "look"))
	id := agent.Expect(action.Held, "external.look", "notes.create", note).TraceID
	opa.says(always("deny", "frozen"))
	w.Owner.Answer(id, "approve").Want(409, "external.frozen")
	opa.says(`verdict := 1`)
	w.Owner.Answer(id, "approve").Want(409, "engine.error")
	Equal(t, "calls", len(w.Shop.Calls("/")), 0)
	opa.says(always("hold", "look"))
	w.Owner.Approve(id)
	agent.Await(id, action.Succeeded)
}

func TestShadowModeCoversTheEnginesWord(t *testing.T) {
	opa := startOPA(t)
	w := Start(t, withEngine(Edit(t, File, "currency: USD}", "currency: USD, shadow: true}"), opa.url, "20s"))
	opa.says(always("deny", "no"))
	w.Owner.Delegate("support").Expect(action.Succeeded, "external.no", "notes.create", note)
	w.Owner.Get("/v1/shadow").Want(200, `"rule":"external.no"`)
}

func TestWhatTheEngineIsAskedAndWhen(t *testing.T) {
	t.Parallel()
	w := Start(t, withEngine(withIBAN(t, File), "SHOP_URL/engine", "20s"))
	agent := w.Owner.Delegate("support")
	agent.Expect(action.Denied, "deny.scope", "contracts.sign", `{}`)
	agent.Expect(action.Denied, "rule.big_refunds", "payments.refund", strings.Replace(payout, "1999", "100001", 1))
	Equal(t, "questions about what is denied anyway", len(w.Shop.Calls("/engine")), 0)

	w.Shop.Next("/engine", Respond(200, `{"result":{"decision":"permit"}}`))
	agent.Send("", "k", "payments.refund", payout).Want(200, `"held"`)
	agent.Send("", "k", "payments.refund", payout).Want(200, `"replayed":true`)
	questions := w.Shop.Calls("/engine")
	Equal(t, "questions", len(questions), 1)
	Lacks(t, questions[0].Body, iban)

	w.Shop.Next("/engine", Respond(307, "", "Location", "/elsewhere"), Respond(200, `{"result":{"decision":"deny","decision":"permit"}}`), Respond(200, `{"result":`))
	for range 3 {
		agent.Expect(action.Denied, "engine.error", "notes.create", note)
	}
	Equal(t, "calls to anything else", len(w.Shop.Calls("/")), len(w.Shop.Calls("/engine")))
}
