package pages_test

import (
	"net/http"
	"strings"
	"testing"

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

func TestABatch(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	first, skipped, third, overtaken := refund(agent, "A-1"), refund(agent, "A-2"), refund(agent, "A-3"), refund(agent, "A-4")
	b := tabOf(t, w, w.Owner)
	b.open("/inbox")
	for _, id := range []string{first, third, overtaken} {
		b.click(tickOf(id))
	}
	Contains(t, b.text("#batch"), "3")
	b.follow("#batch")
	Contains(t, b.text("main"), "A-1", "A-3", "A-4")
	Equal(t, "the one that was not ticked is in the batch", b.has(`form [value^="`+skipped+`"]`), false)
	Equal(t, "a ticked one is", b.has(`form [value^="`+third+`"]`), true)

	w.Owner.Answer(overtaken, "reject").Want(http.StatusOK)
	b.follow(approve)
	Contains(t, b.text(alert), "Approved 2 of 3")
	agent.Await(first, action.Succeeded)
	agent.Await(third, action.Succeeded)
	Equal(t, "the one that was not ticked", agent.Status(skipped).State, action.Held)
	Equal(t, "calls", len(w.Shop.Calls("/refunds")), 2)
}
