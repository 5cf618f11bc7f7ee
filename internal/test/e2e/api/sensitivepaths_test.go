package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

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
