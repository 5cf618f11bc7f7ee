package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	iban   = "DE89370400440532013000"
	payout = `{"order_id":"W1","amount":1999,"iban":"` + iban + `"}`
)

func withIBAN(t *testing.T, file string) string {
	return Edit(t, file, `"Refund order " + params.order_id'`, `"Refund to " + params.iban'`+"\n    sensitive: [iban]",
		"amount: {type: integer}", "amount: {type: integer}\n        iban: {type: string, pattern: '^[A-Z0-9]+$'}")
}

func TestASensitiveValueReachesOnlyTheConnector(t *testing.T) {
	t.Parallel()
	w := hooked(t).Start(withIBAN(t, File) + notifyByMail + hookFor("request.created, request.answered, action.finished"))
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/refunds", Respond(400, `{"error":"no account `+iban+`"}`), Respond(200, `{"paid":"`+iban+`"}`))
	first := agent.Post("/v1/actions", `{"action":"payments.refund","idempotency_key":"k","parameters":`+payout+`,"context":{"said":"use `+iban+`"}}`)
	id := As[action.Status](first).TraceID
	seen := []string{first.Body, agent.Send("", "bad", "payments.refund", `{"order_id":"W1","amount":1,"iban":"D'\"\n370400"}`).Want(200, "invalid.parameters").Body}
	look := func() {
		for _, path := range []string{"requests", "requests/" + id, "trail/actions/" + id, "dead-letter", "insights", "trail", "trail/export"} {
			seen = append(seen, w.Owner.Get("/v1/"+path).Want(200).Body)
		}
		seen = append(seen, agent.Get("/v1/actions/"+id).Want(200).Body)
	}
	look()
	seen = append(seen, awaitMail(w, 1)[0].Text, w.Owner.Answer(id, "approve", `"note":"checked `+iban+`"`).Want(200, `"masked":true`).Body)
	Contains(t, agent.Await(id, action.Failed).Error.Message, "no account "+action.Masked)
	look()
	seen = append(seen, w.Owner.Post("/v1/dead-letter/"+id+"/retry", "").Want(200).Body)
	Equal(t, "result", string(agent.Await(id, action.Succeeded).Result), `{"paid":"`+action.Masked+`"}`)
	look()
	for _, call := range awaitHooks(w, 4) {
		seen = append(seen, call.Body)
	}
	Lacks(t, strings.Join(seen, "\n")+w.Log.String(), "370400")
	Contains(t, w.Shop.Calls("/refunds")[1].Body, iban)
}

func TestOnlyWhoCanDecideRevealsAndOnlyWhileItIsOpen(t *testing.T) {
	t.Parallel()
	w := Start(t, withIBAN(t, File))
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", payout).TraceID
	path := "/v1/requests/" + id + "/reveal"
	for _, other := range []*Client{agent.Client, w.Owner.NewToken(`["read"]`), w.Owner.Invite("au@acme.example", "auditor")} {
		other.Post(path, "").Want(403)
	}
	w.Owner.Invite("mo@acme.example", "member").Post(path, "").Want(404)
	w.Owner.Post(path, "").Want(200, iban)
	Equal(t, "story", w.Owner.Story(id), "verdict request.revealed")
	w.Owner.Answer(id, "reject").Want(200)
	w.Owner.Post(path, "").Want(409)
}

func TestAnEditKeepsOrReplacesAMaskedValue(t *testing.T) {
	t.Parallel()
	w := Start(t, withIBAN(t, File))
	agent := w.Owner.Delegate("trusted")
	const other = "DE89370400440532777777"
	for i, c := range [][2]string{{action.Masked, iban}, {other, other}} {
		id := agent.Propose("payments.refund", payout).TraceID
		card := w.Owner.Answer(id, "approve", editTo(`{"order_id":"W1","amount":5,"iban":"`+c[0]+`"}`)).Want(200, `"summary":"Refund to `+action.Masked+`"`)
		Lacks(t, card.Body+string(agent.Await(id, action.Succeeded).Parameters), "DE89")
		Contains(t, w.Shop.Calls("/refunds")[i].Body, c[1])
	}
}

func TestAValueStaysMaskedWhenTheFileChanges(t *testing.T) {
	t.Parallel()
	plain := Edit(t, withIBAN(t, File), "\n    sensitive: [iban]", "")
	w := Start(t, plain)
	agent := w.Owner.Delegate("trusted")
	before := agent.Propose("payments.refund", payout).TraceID
	w.Owner.Apply(w.Fill(withIBAN(t, File))).Want(200)
	Lacks(t, w.Owner.Get("/v1/requests/"+before).Want(200).Body, iban)

	during := agent.Propose("payments.refund", payout).TraceID
	w.Owner.Apply(w.Fill(Edit(t, plain, "POST /refunds", "POST /elsewhere"))).Want(200)
	w.Owner.Answer(during, "approve").Want(409, "problem:changed")
	Lacks(t, w.Owner.Get("/v1/requests/"+during).Want(200).Body, iban)
}

func TestMaskedRecipientsKeepTheirOwnMarks(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "operation: send}", "operation: send, sensitive: [to]}"))
	agent := w.Owner.Delegate("support")
	w.Approved(agent, action.Succeeded, "messaging.send", mailTo("old@customer.example"))
	id := agent.Propose("messaging.send", `{"to":["old@customer.example","new@customer.example","us@acme.example"],"subject":"s","body":"b"}`).TraceID
	Equal(t, "recipients", fmt.Sprint(w.Owner.Card(id).To), fmt.Sprint([]inbox.Recipient{
		{Address: action.Masked, Outside: true}, {Address: action.Masked, Outside: true, First: true}, {Address: action.Masked},
	}))
}

func TestASlipOfThePenIsMaskedToo(t *testing.T) {
	t.Parallel()
	w := Start(t, withIBAN(t, File))
	agent := w.Owner.Delegate("trusted")
	agent.Expect(action.Denied, "invalid.action", "payment.refund", payout)
	agent.Propose("payments.refund", Edit(t, payout, `"iban"`, `"IBAN"`))
	Lacks(t, w.Owner.Get("/v1/trail/export?payloads=true").Want(200, "W1").Body, iban)
}

func TestAnObjectThatIsSentAsTextIsMaskedWhole(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "\nactions:\n", "\nactions:\n  pay: {connector: shop, operation: POST /pay, risk: spend, floor: money, sensitive: [payment.card]}\n"))
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("pay", `{"n":1,"payment":"{\"card\":\"4111222233334444\"}"}`).TraceID
	Lacks(t, w.Owner.Get("/v1/requests/"+id).Want(200).Body+w.Owner.Get("/v1/trail/export?payloads=true").Body, "41112222")
	w.Owner.Answer(id, "approve", editTo(`{"n":2,"payment":"`+action.Masked+`"}`)).Want(200)
	agent.Await(id, action.Succeeded)
	Contains(t, w.Shop.Calls("/pay")[0].Body, "4111222233334444")
}
