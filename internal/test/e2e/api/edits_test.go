package api_test

import (
	"fmt"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func editTo(parameters string) string { return `"parameters":` + parameters }

func TestAnEditRunsAndTheAgentIsTold(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	const asked, ran = `{"order_id":"W1","amount":10000}`, `{"amount":4000,"currency":"USD","order_id":"W1"}`
	id := As[action.Status](agent.Send("", "k", "payments.refund", asked)).TraceID
	w.Owner.Answer(id, "approve", editTo(`{"order_id":"W1","amount":4000}`)).Want(200)

	status := agent.Await(id, action.Succeeded)
	Equal(t, "what the agent is told", fmt.Sprintf("%v %s %s", status.Edited, status.Decision, status.Parameters), "true hold "+ran)
	Contains(t, status.Explanation, "is finished", "do not make up the difference")
	agent.Send("", "k", "payments.refund", asked).Want(200, id, `"replayed":true`, `"edited":true`)
	Equal(t, "calls", len(w.Shop.Calls("/refunds")), 1)
	Equal(t, "what was sent", w.Shop.Calls("/refunds")[0].Body, ran)
	Contains(t, spent(w, agent), "40")
	Contains(t, string(w.Owner.Card(id).Original), `"amount":10000`)
	Contains(t, w.Owner.Story(id), "verdict request.edited request.answered")
	w.CheckTrail()
}

func TestAnEditCannotEscapeThePolicy(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	mail, money := agent.Propose("messaging.send", mailTo("a@customer.example")).TraceID, agent.Propose("payments.refund", refund).TraceID
	for _, c := range [][3]string{
		{mail, mailTo("a@rival.example"), "deny.destination"},
		{money, `{"order_id":"W1","amount":100001}`, "denies it"},
		{money, `{"order_id":"W1","amount":60000}`, "budget"},
		{money, `{"order_id":"W1"}`, "invalid.parameters"},
	} {
		before := w.Owner.Card(c[0]).Digest
		w.Owner.Answer(c[0], "approve", editTo(c[1])).Want(409, c[2], `"state":"held"`)
		Equal(t, "digest", w.Owner.Card(c[0]).Digest, before)
	}
	w.Owner.Answer(money, "approve", editTo(`[]`)).Want(400)
	w.Owner.Answer(money, "reject", editTo(refund)).Want(400)
	Equal(t, "effects", len(w.Mail.Messages())+len(w.Shop.Calls("/")), 0)
}

func TestAnEditedMailGoesToItsNewRecipientAlone(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	id := agent.Propose("messaging.send", mailTo("a@customer.example")).TraceID
	w.Owner.Answer(id, "approve", editTo(mailTo("b@customer.example"))).Want(200)
	agent.Await(id, action.Succeeded)
	Equal(t, "envelope", fmt.Sprint(w.Mail.Messages()[0].To), "[b@customer.example]")
	agent.Expect(action.Held, "floor.first_message", "messaging.send", mailTo("a@customer.example"))
}

func TestAnEditCanLiftADeny(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "currency: USD}", "currency: USD, precedence: first}"))
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", `{"order_id":"W1","amount":100001}`).TraceID
	w.Owner.Answer(id, "approve", editTo(refund)).Want(200)
	agent.Await(id, action.Succeeded)
}

func TestTheSameParametersAreNoEdit(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", refund).TraceID
	w.Owner.Answer(id, "approve", editTo(refund)).Want(200)
	Equal(t, "edited", agent.Await(id, action.Succeeded).Edited, false)
}

func TestAnEditEndsEarlierApprovals(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule))
	ann, bo := inviteAnnAndBo(w)
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", largeRefund).TraceID
	seen := ann.Card(id).Digest
	ann.Answer(id, "approve", `"note":"300 is right"`).Want(200)
	bo.Answer(id, "approve", editTo(`{"order_id":"W1","amount":20000}`)).Want(200, `"state":"held"`)
	Equal(t, "answers", len(ann.Card(id).Answers), 1)
	Contains(t, agent.Status(id).Explanation, `ann@acme.example, who approved it: "300 is right"`)
	ann.Post("/v1/requests/"+id+"/answer", fmt.Sprintf(`{"answer":"approve","digest":%q}`, seen)).Want(409, "problem:changed")
	ann.Approve(id)
	agent.Await(id, action.Succeeded)
	Contains(t, w.Shop.Calls("/refunds")[0].Body, "20000")
}

func TestAnEditGetsTheApproversOfWhatItBecomes(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, adminsTooRule))
	dee := w.Owner.Invite("dee@acme.example", "member")
	id := dee.NewAgent("trusted", "{}").Propose("payments.refund", refund).TraceID
	dee.Answer(id, "approve", editTo(largeRefund)).Want(403)
	Equal(t, "story", dee.Story(id), "verdict")
	w.Owner.Answer(id, "approve", editTo(largeRefund)).Want(200, `"state":"held"`, `"quorum":2`)
	dee.Answer(id, "approve", editTo(refund)).Want(403)
	w.Owner.Answer(id, "approve", editTo(refund)).Want(200, `"state":"queued"`)
}
