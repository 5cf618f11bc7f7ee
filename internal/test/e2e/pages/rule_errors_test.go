package pages_test

import (
	"net/http"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestThePagesShowErrorsAgainstTheRulesName(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "rules:\n", "rules:\n  - {name: trial, actions: [notes.create], if: params.size > 1, then: hold, shadow: true}\n"))
	owner, agent := visitorOf(w, w.Owner), w.Owner.Delegate("support")
	agent.Expect(action.Succeeded, "engine.error", "notes.create", `{}`)
	w.Owner.Post("/v1/campaigns", `{"name":"big","then":"hold","actions":["notes.create"],"if":"params.amount > 5000"}`).Want(http.StatusOK)
	id := agent.Expect(action.Denied, "engine.error", "notes.create", `{}`).TraceID

	shadow := owner.get("/policy/shadow").body
	Contains(t, shadow, "rule.trial", "failed to evaluate 2 times", "no such key: size")
	Lacks(t, shadow, "Nothing to report")
	Contains(t, owner.get("/policy/campaigns").between(">Big", "</li>"), "failed to evaluate 1 time", "no such key: amount", id)
	Contains(t, owner.get("/agents/support").between(">Trial", "</li>"), "failed to evaluate 2 times", "no such key: size")
	Contains(t, owner.get("/policy/explain?trace_id="+id).body, "<code>campaign.big</code> failed to evaluate")
	Contains(t, owner.get("/activity").body, "campaign.big, rule.trial failed to evaluate")
}
