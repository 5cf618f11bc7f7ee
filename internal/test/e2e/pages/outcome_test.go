package pages_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// batch opens the review of some requests, and answers them all.
func batch(v *visitor, ids []string, meanwhile func(), more ...string) (before, after reply) {
	v.t.Helper()
	before = v.get("/inbox/review?id=" + strings.Join(ids, "&id="))
	form := before.form(more...)
	form.Del("request")
	for _, element := range before.elements() {
		if element["name"] == "request" {
			form.Add("request", element["value"])
		}
	}
	meanwhile()
	return before, v.submit("/inbox/review", form)
}

func TestABatchShortOfItsQuorumSaysSo(t *testing.T) {
	t.Parallel()
	w := Start(t, withQuorumOfTwo(t, File))
	agent, owner := w.Owner.Delegate("support"), visitorOf(w, w.Owner)
	ids := []string{refund(agent, "A-1"), refund(agent, "A-2")}
	_, page := batch(owner, ids, func() {}, "answer", "approve")
	Contains(t, page.body, "Nothing was released", "A-1", "A-2")
	Equal(t, "requests said to wait", strings.Count(page.body, "Still waiting"), 2)
	Lacks(t, page.body, "Approved")
	Lacks(t, owner.get("/inbox/"+ids[0]).body, `value="approve"`)
	third := refund(agent, "A-3")
	Contains(t, owner.get("/inbox").body, "1 of 2, with yours", `data-open="/inbox/`+third)
}

func TestABatchShowsItsTotalAndWhichWereRefused(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	ids := []string{refundOf(agent, "A-1", 30000), refundOf(agent, "A-2", 25000), refundOf(agent, "A-3", 100), refundOf(agent, "A-4", 100)}
	w.Owner.Answer(ids[3], "reject").Want(http.StatusOK)
	before, after := batch(visitorOf(w, w.Owner), ids, func() { w.Owner.Answer(ids[2], "reject").Want(http.StatusOK) }, "answer", "approve", "note", "All fine")
	Contains(t, before.body, `figure">$551.00`, "$0.00 → <strong>$551.00</strong> of $500.00", "Over the cap", "Approve all 3, $551.00", "A-4", "Left out")
	Equal(t, "bars", strings.Count(before.body, `class="gauge`), 1)

	rows := strings.Split(after.body, "<li data-untick")[1:]
	Contains(t, after.body, "Approved 1 of 3", `value="All fine"`, "Approve all 1, $250.00")
	Contains(t, rows[0], "A-1", ">Approved<")
	Contains(t, rows[1], "A-2", "budget", ">Not approved<")
	Contains(t, rows[2], "A-3", OwnerEmail+" rejected it", ">Not approved<")
}

func TestTheDeadLetterIsLiveAndTakesNotes(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := failedRefund(w, agent, "A-1")
	stalled, release := Stall(t)
	w.Shop.Next("/refunds", func(reply http.ResponseWriter, r *http.Request) {
		stalled(discard{}, r)
		Respond(http.StatusBadRequest, `{"error":"still no"}`)(reply, r)
	})
	b := tabOf(t, w, w.Owner)
	b.open("/dead-letter")
	b.fill("[name=note]", "The bank is back")
	Lacks(t, b.html(), cardNumber)
	b.follow(`button[formaction$="/reveal"]`)
	Contains(t, b.text("article"), cardNumber)
	b.follow("article button.primary")
	Contains(t, b.text("main"), "Sent to be tried again: Refund order A-1", "Nothing has gone wrong")
	release()
	b.until(find("article") + `.innerText.includes("still no")`)
	Contains(t, b.text("article"), "Try 2: ", "The bank is back", OwnerEmail+", who retried it")

	// A note in hand outlives the card that it was typed on.
	b.fill("[name=note]", "Paid by cheque")
	w.Owner.Post("/v1/dead-letter/"+id+"/dismiss", "").Want(http.StatusOK)
	b.until(find(".gone"))
	b.follow(`button[formaction$="/done"]`)
	Contains(t, b.text("main"), "“Refund order A-1", OwnerEmail, "Paid by cheque")
}

type discard struct{ http.ResponseWriter }

func (discard) Header() http.Header         { return http.Header{} }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

func TestADelegationsPageIsLiveAndKeepsWhatIsTyped(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	b := tabOf(t, w, w.Owner)
	b.resize(390)
	b.open("/delegations/" + agent.Delegation)
	top := func(selector string) float64 { return eval[float64](b, find(selector)+".offsetTop") }
	Equal(t, "spend, settings, then the timeline", top("#spend") < top("#settings") && top("#settings") < top("#timeline"), true)
	b.fill("[name=cap]", "7")
	id := refund(agent, "A-1")
	b.until(find("h1") + `.innerText.includes("Waiting on you")`)
	w.Owner.Approve(id)
	b.until(find("#spend") + `.innerText.includes("$19.99") && ` + find("#timeline") + `.innerText.includes("Done")`)
	Equal(t, "the field in hand", b.value(":focus"), "7")

	w.Clock.Advance(13 * time.Hour)
	b.until(find("#signed-out:not([hidden])"))
}

func TestTheOpenCardLearnsOfARepeat(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	b := tabOf(t, w, w.Owner)
	b.open("/inbox/" + refund(agent, "A-1"))
	Lacks(t, b.text("article"), "repeat")
	refundOf(agent, "A-1", 5)
	b.until(find("#similar") + `.innerText.includes("Refund order A-1, $0.05")`)
	Contains(t, b.text("#similar"), "Waiting", "has the same record")
}

func TestAnApproverIsToldOfWhatWasStopped(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	w.Shop.Next("/refunds", Respond(http.StatusTooManyRequests, "{}", "Retry-After", "600"))
	id := refund(agent, "A-1")
	ada := w.Owner.Invite("ada@acme.example", "admin")
	ada.Approve(id)
	Eventually(t, "the first try", func() bool { return agent.Status(id).Error != nil })
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(http.StatusOK)
	w.Clock.Advance(time.Hour)
	agent.Await(id, action.Denied)

	approver := visitorOf(w, ada)
	page := approver.get("/agents")
	Contains(t, page.body, `class="banner stopped`, "/activity/"+id, "Refund order A-1, $19.99")
	Lacks(t, visitorOf(w, w.Owner).get("/agents").body, `class="banner stopped`)
	Lacks(t, approver.submit("/insights/dismiss", page.form()).body, `class="banner stopped`)
}
