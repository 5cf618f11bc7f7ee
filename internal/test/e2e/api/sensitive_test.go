package api_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

const (
	cardNumber = "4242424242424242"
	payroll    = `{"payees":[{"amount":1,"iban":"DE111111"},{"amount":2,"iban":"DE222222"}],"payment":{"card":"` + cardNumber + `","holder":"Ann"}}`
	paths      = "\n    sensitive: [payment.card, payees.iban]"
)

func withPayroll(t *testing.T) string {
	return Edit(t, File, "\nactions:\n", `
actions:
  cards.get: {connector: shop, operation: "GET /cards/{number}", risk: read}
  payroll.run:
    connector: shop
    operation: POST /payroll
    risk: spend
    floor: [money]
    summary: '"Pay from " + params.payment.card'
    lookup: {action: cards.get, with: {number: params.payment.card}}`+paths+"\n")
}

func startPayroll(t *testing.T, file string) (*World, *Agent) {
	w := Start(t, file)
	for range 20 {
		w.Shop.Next("/cards/"+cardNumber, Respond(200, `{"number":"`+cardNumber+`","brand":"visa"}`))
	}
	return w, w.Owner.Delegate("trusted")
}

// allShown is what people are shown of every action, its lookups included.
func allShown(w *World) string {
	seen := []string{w.Owner.Get("/v1/trail/export?payloads=true").Want(200).Body, w.Owner.Get("/v1/requests").Want(200).Body}
	for _, id := range w.Values(`SELECT id FROM actions`) {
		seen = append(seen, checkedReceipt(w, id), w.Owner.Get("/v1/trail/actions/"+id).Want(200).Body)
	}
	return strings.Join(seen, "\n")
}

func TestASensitivePathReachesOnlyTheConnector(t *testing.T) {
	t.Parallel()
	w, agent := startPayroll(t, withPayroll(t))
	id := agent.Propose("payroll.run", payroll).TraceID
	card := w.Owner.Card(id)
	Equal(t, "parameters", string(card.Parameters), strings.NewReplacer("DE111111", action.Masked, "DE222222", action.Masked, cardNumber, action.Masked).Replace(payroll))
	Equal(t, "revealed", string(As[inbox.Card](w.Owner.Post("/v1/requests/"+id+"/reveal", "")).Parameters), payroll)

	second := `{"amount":2,"iban":"` + action.Masked + `"}`
	edit := func(payees string) Reply {
		return w.Owner.Answer(id, "approve", `"note":"dropped DE111111"`, editTo(`{"payees":[`+payees+`],"payment":{"card":"`+action.Masked+`","holder":"Bo"}}`))
	}
	edit(strings.Replace(second, "2", "3", 1)).Want(http.StatusBadRequest, "payees.0.iban")
	w.Shop.Next("/payroll", Respond(200, `{"paid":"DE222222"}`))
	edit(second).Want(200)
	status := agent.Await(id, action.Succeeded)
	Equal(t, "sent", w.Shop.Calls("/payroll")[0].Body, `{"payees":[{"amount":2,"iban":"DE222222"}],"payment":{"card":"`+cardNumber+`","holder":"Bo"}}`)
	shown := allShown(w) + string(status.Result) + string(status.Parameters)
	Lacks(t, shown, cardNumber, "DE111111", "DE222222")
	Contains(t, checkedReceipt(w, id), "Ann", "Bo", "visa", `\"hidden\":{`)
}

func TestAPathThatIsMarkedLaterHidesEarlierActionsAndTheirLookups(t *testing.T) {
	t.Parallel()
	w, agent := startPayroll(t, Edit(t, withPayroll(t), paths, ""))
	agent.Propose("payroll.run", payroll)
	Contains(t, allShown(w), cardNumber)
	w.Owner.Apply(w.Fill(withPayroll(t))).Want(200)
	Lacks(t, allShown(w), cardNumber, "DE111111")
}

func TestTheEngineIsNotToldWhatAPathLeadsTo(t *testing.T) {
	opa := startOPA(t)
	opa.says(`verdict := {"decision": "deny", "reason": "masked"} if {
		not contains(json.marshal(input), "4242")
		not contains(json.marshal(input), "DE11")
		contains(json.marshal(input), "Ann")
	}`)
	_, agent := startPayroll(t, withEngine(withPayroll(t), opa.url, "20s"))
	Contains(t, agent.Propose("payroll.run", payroll).Reason, "masked")
}

func TestWhatAPathDidNotMaskInTheFirstReleaseIsWithheld(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	Must(t, os.CopyFS(folder, os.DirFS(firstRelease)))
	w := NewOn(t, filepath.Join(folder, "countersign.db"))
	w.TrailKey = filepath.Join(folder, "trail.key")
	w.Clock.Advance(time.Hour)
	w.Node = w.Run(w.Config())
	w.Owner = w.SignIn(OwnerEmail, "acme")
	shown := allShown(w)
	Lacks(t, shown, cardNumber, "DE111111", "DE999999")
	Contains(t, shown, `"holder":"Ann"`)
	// A parameter with a dot in its name was masked then too.
	Contains(t, w.Owner.Get("/v1/trail/export?payloads=true").Body, "twenty-six")
	w.Owner.Apply(w.Fill(File)).Want(200)
	Lacks(t, allShown(w), cardNumber, "DE111111")
}

func TestAdminsCanRevealWhatWasNeverHeld(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "operation: POST /notes\n", "operation: POST /notes\n    sensitive: [text]\n"))
	dee := w.Owner.Invite("dee@acme.example", "member")
	w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", Respond(400, "no"))
	id := dee.NewAgent("trusted", "{}").Expect(action.Failed, "policy.write", "notes.create", `{"text":"top secret"}`).TraceID
	reveal := "/v1/requests/" + id + "/reveal"
	dee.Post(reveal, "").Want(403)
	w.Owner.Post(reveal, "").Want(200, "top secret")
	Contains(t, w.Owner.Story(id), "request.revealed")
	Lacks(t, w.Owner.Post("/v1/dead-letter/"+id+"/dismiss", "").Want(200).Body, "top secret")
	w.Owner.Post(reveal, "").Want(404)
}
