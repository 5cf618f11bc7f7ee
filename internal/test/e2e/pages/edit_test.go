package pages_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// filledIn is what a browser would send from the edit page, and more as name, value, name, value.
func (r reply) filledIn(more ...string) url.Values {
	page, err := html.Parse(strings.NewReader(r.body))
	Must(r.t, err)
	var boxes []string
	for node := range page.Descendants() {
		var name, value string
		for _, attribute := range node.Attr {
			switch attribute.Key {
			case "name":
				name = attribute.Val
			case "value":
				value = attribute.Val
			}
		}
		if node.Data == "textarea" && node.FirstChild != nil {
			value = node.FirstChild.Data
		}
		if strings.Contains(name, ":") || name == "note" {
			boxes = append(boxes, name, value)
		}
	}
	return r.form(append(boxes, more...)...)
}

const amount = "money:/amount"

func withQuorumOfTwo(t testing.TB, file string) string {
	return Edit(t, file, "rules:\n", "rules:\n  - {name: two, actions: [payments.refund], then: hold, quorum: 2}\n")
}

func TestWhatIsInTheBoxesIsWhatRuns(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := refundOf(agent, "A-1", 1250)
	b := tabOf(t, w, w.Owner)
	b.open("/inbox/" + id + "/edit")
	Equal(t, "the amount", b.value(amountBox), "12.50")
	Contains(t, b.text("label:has("+amountBox+")"), "USD")
	b.fill(amountBox, "10")
	b.follow("#preview")
	b.fill(amountBox, "1")
	b.follow(approve)
	Contains(t, b.text(alert), "nothing was approved")
	Contains(t, b.text("article"), "$1.00")
	Equal(t, "the request", agent.Status(id).State, action.Held)
	b.follow(approve)
	agent.Await(id, action.Succeeded)
	Contains(t, w.Shop.Calls("/refunds")[0].Body, `"amount":100,`)
}

func TestAnEditSurvivesAChangeOfTheRecord(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "    floor: [money]\n", "    floor: [money]\n    lookup: {action: orders.get, with: {order_id: params.order_id}}\n"))
	agent, owner := w.Owner.Delegate("support"), visitorOf(w, w.Owner)
	record := func(body string, times int) {
		for range times {
			w.Shop.Next("/orders/A-1", Respond(http.StatusOK, body))
		}
	}
	record(`{"refunded":0}`, 1)
	id := refundOf(agent, "A-1", 222)
	path := "/inbox/" + id + "/edit"
	record(`{"refunded":0}`, 2)
	page := owner.submit(path, owner.get(path).filledIn(amount, "0.50", "note", "Less"))
	record(`{"refunded":700}`, 20)
	page = owner.submit(path, page.filledIn("answer", "approve"))
	Contains(t, page.body, "refunded was 0 and is now 700", "$0.50", "Approve as edited")
	Equal(t, "the box", page.filledIn().Get(amount), "0.50")
	Equal(t, "calls", len(w.Shop.Calls("/refunds")), 0)

	owner.submit(path, page.filledIn("answer", "approve"))
	Contains(t, agent.Await(id, action.Succeeded).Explanation, "Less")
	Contains(t, w.Shop.Calls("/refunds")[0].Body, `"amount":50,`)
}

func TestAnEditIsMadeOnTopOfSomeoneElses(t *testing.T) {
	t.Parallel()
	w := Start(t, withQuorumOfTwo(t, File))
	agent, ada := w.Owner.Delegate("support"), visitorOf(w, w.Owner.Invite("ada@acme.example", "admin"))
	id := refundOf(agent, "A-1", 222)
	path := "/inbox/" + id + "/edit"
	page := ada.get(path)
	w.Owner.Answer(id, "approve", `"parameters":{"aaa":"first","amount":222,"order_id":"A-9"}`).Want(http.StatusOK)

	page = ada.submit(path, page.filledIn(amount, "0.5"))
	Contains(t, page.body, OwnerEmail+" edited it", "aaa")
	boxes := page.filledIn()
	Equal(t, "the boxes", [4]string{boxes.Get("text:/aaa"), boxes.Get(amount), boxes.Get("text:/currency"), boxes.Get("text:/order_id")},
		[4]string{"first", "0.50", "USD", "A-9"})
	Contains(t, ada.submit(path, page.filledIn("answer", "approve")).body, "Still waiting", "1 of the 2")
	w.Owner.Approve(id)
	agent.Await(id, action.Succeeded)
	Equal(t, "what ran", w.Shop.Calls("/refunds")[0].Body, `{"aaa":"first","amount":50,"currency":"USD","order_id":"A-9"}`)
}

func TestMoneyIsEditedInTheCardsUnit(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "  ledger.post:", `  nested.pay: {connector: shop, operation: POST /pay, risk: spend, floor: [money], cost: {amount: params.total.value, unit: minor}}
  text.pay: {connector: shop, operation: POST /pay, risk: spend, floor: [money], cost: {amount: params.price, unit: major}}
  ledger.post:`))
	agent, owner := w.Owner.Delegate("trusted"), visitorOf(w, w.Owner)
	for _, c := range []struct {
		action, parameters, box, shown string
		typed                          []string
		want                           string
	}{
		{"payments.refund", `{"order_id":"A","amount":500,"currency":"JPY"}`, amount, "500", []string{amount, "40"}, `"amount":40,`},
		{"payments.refund", `{"order_id":"B","amount":1500,"currency":"KWD"}`, amount, "1.500", []string{amount, " 0.25 "}, `"amount":250,`},
		{"payments.refund", `{"order_id":"C","amount":1200}`, amount, "12.00", []string{"text:/currency", "JPY"}, `"amount":12,`},
		{"payments.refund", `{"order_id":"D","amount":1250}`, amount, "12.50", []string{amount, "1.005"}, "more decimals than USD"},
		{"payments.refund", `{"order_id":"E","amount":1250}`, amount, "12.50", []string{"text:/currency", "JPY"}, "more decimals than JPY"},
		{"payments.refund", `{"order_id":"F","amount":1250}`, amount, "12.50", []string{amount, "$5"}, "no symbol"},
		{"nested.pay", `{"total":{"tax":7,"value":1250}}`, "money:/total/value", "12.50", []string{"money:/total/value", "3"}, `{"total":{"tax":7,"value":300}}`},
		{"text.pay", `{"price":"12.5"}`, "money:/price", "12.50", []string{"money:/price", "3"}, `{"price":"3.00"}`},
	} {
		id := agent.Expect(action.Held, "floor.money", c.action, c.parameters).TraceID
		path := "/inbox/" + id + "/edit"
		page := owner.get(path)
		Equal(t, c.parameters, page.filledIn().Get(c.box), c.shown)
		if page = owner.submit(path, page.filledIn(c.typed...)); page.status != http.StatusOK {
			Contains(t, page.body, c.want)
			Equal(t, "what was typed", page.filledIn().Get(c.typed[0]), c.typed[1])
			continue
		}
		owner.submit(path, page.filledIn("answer", "approve"))
		Contains(t, string(agent.Await(id, action.Succeeded).Parameters), c.want)
	}
}

func TestTheLoserOfARaceIsToldWhichRequest(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	lost, _ := refund(agent, "A-1"), refund(agent, "A-2")
	ada, path := visitorOf(w, w.Owner.Invite("ada@acme.example", "admin")), "/inbox/"+lost
	// The Inbox opens the oldest card by itself, so its address does not name the request.
	card, edit := ada.get("/inbox"), ada.get(path+"/edit")
	w.Owner.Answer(lost, "reject").Want(http.StatusOK)
	for _, page := range []reply{
		ada.submit(path+"/answer", card.form("answer", "approve", "note", "My note")),
		ada.submit(path+"/edit", edit.filledIn(amount, "7.25", "note", "My note")),
		ada.submit(path+"/start-edit", card.form("note", "My note")),
	} {
		Contains(t, page.body, "“Refund order A-1", "no longer open", `data-open="`+path, "Rejected by", OwnerEmail, "What you typed", "My note")
		Lacks(t, page.body, `value="approve"`)
	}
}
