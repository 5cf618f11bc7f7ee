package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestAKeyStandsForOneIntent(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	first := As[action.Status](agent.Send("", "k", "payments.refund", `{"order_id":"W1","amount":10}`))
	agent.Send("", "k", "payments.refund", `{ "amount": 10, "order_id": "W\u0031" }`).Want(200, first.TraceID, `"replayed":true`)
	agent.Send("", "k", "payments.refund", `{"order_id":"W1","amount":99}`).Want(422, "key_reused")
	Lacks(t, w.Owner.NewAgent("support", "{}").Send("", "k", "payments.refund", refund).Want(409, `"state":"held"`).Body, first.TraceID)
	w.Owner.Delegate("trusted").Send("", "k", "orders.get", order).Want(200, `"replayed":false`)

	second := As[action.Status](agent.Send("", "k2", "payments.refund", `{"order_id":"W1","amount":10}`))
	for _, id := range []string{first.TraceID, second.TraceID} {
		w.Owner.Approve(id)
		agent.Await(id, action.Succeeded)
	}
	Equal(t, "equal refunds under two keys", len(w.Shop.Calls("/refunds")), 2)
}

func TestWhichEndingsFreeAKey(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "expire_after: 7d", "expire_after: 1h"))
	agent := w.Owner.Delegate("support")
	hold := func(key string) string {
		return As[action.Status](agent.Send("", key, "notes.delete", fmt.Sprintf(`{"id":%q}`, key))).TraceID
	}
	agent.Send("", "denied", "contracts.sign", `{}`).Want(200, `"denied"`)
	agent.Post("/v1/actions/"+hold("withdrawn")+"/withdraw", "").Want(200)
	w.Owner.Answer(hold("rejected"), "reject").Want(200)
	hold("expired")
	w.Clock.Advance(time.Hour)
	for _, key := range []string{"expired", "denied", "withdrawn"} {
		agent.Send("", key, "orders.get", order).Want(200, `"replayed":false`)
	}
	agent.Send("", "rejected", "orders.get", order).Want(422)
}
