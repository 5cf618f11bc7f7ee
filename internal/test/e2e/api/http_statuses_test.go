package api_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestATimeoutHandlersRefundIsMadeOnce(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	slow, _ := Stall(t)
	for i, answer := range []http.HandlerFunc{
		http.TimeoutHandler(slow, time.Millisecond, "").ServeHTTP, Respond(408, ""), Respond(503, "", "Retry-After", "soon"),
		Respond(303, "", "Location", "/refunds/1"), Respond(302, "", "Location", "/refunds/1"),
	} {
		w.Shop.Next("/refunds", answer)
		id := w.Approved(agent, action.Unknown, "payments.refund", `{"order_id":"W1","amount":100}`).TraceID
		w.Owner.Post("/v1/dead-letter/"+id+"/retry", "").Want(409, "accept_duplicate")
		Equal(t, "refunds", len(w.Shop.Calls("/refunds")), i+1)
		w.Owner.Get("/v1/delegations/"+agent.Delegation).Want(200, fmt.Sprintf(`"spent":{"amount":"%d.00"`, i+1))
	}
	w.Shop.Next("/orders/W1", Respond(503, ""), Respond(503, ""), Respond(503, ""))
	read := agent.Propose("orders.get", order)
	Equal(t, "a read", fmt.Sprint(read.State, " ", read.Error.Code, " ", read.Attempts), "failed not_done 3")
}

func TestAnOperatorCanVouchForAStatus(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "    type: http\n", "    type: http\n    not_done: [503]\n"))
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", Respond(503, ""), Respond(503, ""), Respond(503, ""), Respond(502, ""))
	vouched := agent.Propose("notes.create", note)
	Equal(t, "a 503", fmt.Sprint(vouched.State, " ", vouched.Attempts), "failed 3")
	Contains(t, vouched.Error.Message, "not_done lists this status")
	Equal(t, "a 502", agent.Propose("notes.create", note).State, action.Unknown)
	w.Owner.Post("/v1/dead-letter/"+vouched.TraceID+"/retry", "").Want(200)
}

func TestTheAgentIsToldWhenASuccessIsNotTheEnd(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	for status, says := range map[int]string{202: "has not finished it", 207: "some parts may have failed"} {
		w.Shop.Next("/notes", Respond(status, `{"id":"n1"}`))
		got := agent.Propose("notes.create", note)
		Equal(t, "state and result", fmt.Sprint(got.State, " ", got.Result), `succeeded {"id":"n1"}`)
		Contains(t, got.Explanation, says, "do not send it again")
		Lacks(t, got.Explanation, "is finished")
	}
}
