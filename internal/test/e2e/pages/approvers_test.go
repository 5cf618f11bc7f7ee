package pages_test

import (
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestAnOwnerWhomARuleDoesNotNameCanOnlyReject(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "rules:\n", "rules:\n  - {name: large, actions: [payments.refund], then: hold, approvers: [[cfo@acme.example]]}\n"))
	agent := w.Owner.Delegate("trusted")
	id := refund(agent, "A-1")
	b := tabOf(t, w, w.Owner)
	b.open("/inbox/" + id)
	Contains(t, b.text("article"), "Nobody could approve this", "You can only reject it")
	Equal(t, "a way to approve", b.has(approve) || b.has("#edit"), false)
	b.follow(reject)
	agent.Await(id, action.Rejected)
}
