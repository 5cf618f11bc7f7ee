package pages_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestActivitysVerdictFilterAgreesWithItsBadgesAndTheOverview(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(Edit(t, widerFile(t), "rules:\n", "rules:\n  - {name: no_reads, actions: [orders.get], then: deny, shadow: true}\n"))
		owner, agent := visitorOf(w, w.Owner), w.Owner.Delegate("support")
		agent.Expect(action.Succeeded, "rule.watch_notes", "notes.create", `{}`)
		agent.Expect(action.Succeeded, "rule.no_reads", "orders.get", `{"order_id":"A-1"}`)
		agent.Expect(action.Denied, "invalid.action", `","enforced":"hold","actor":"gateway`, `{}`)
		w.Shop.Next("/orders/A-7", Respond(http.StatusOK, `{"address":"old"}`), Respond(http.StatusOK, `{"address":"moved"}`))
		held := agent.Expect(action.Held, "floor.foreign_record", "orders.update", `{"id":"A-7","address":"new"}`).TraceID
		w.Owner.Answer(held, "approve").Want(http.StatusConflict, "changed")
		Equal(t, "renewals", len(All[trail.Row](w.Owner, "/v1/trail?event=request.renewed")), 1)
		Equal(t, "rows whose decision is hold", len(All[trail.Row](w.Owner, "/v1/trail?decision=hold")), 3)

		// One deny is the testbed's own, which ends the agent's first run.
		Contains(t, owner.get("/overview").body, "2 permitted, 1 held, 2 denied")
		everything := owner.get("/activity").between("<tbody>", "</tbody>")
		for _, c := range []struct {
			verdict, badge string
			want           int
		}{{"permit", "Permitted", 2}, {"hold", "Held", 1}, {"deny", "Denied", 2}} {
			rows, badge := owner.get("/activity?enforced="+c.verdict).between("<tbody>", "</tbody>"), regexp.MustCompile(c.badge+`</span>`)
			Equal(t, c.verdict+" rows", strings.Count(rows, "<tr>"), c.want)
			Equal(t, c.verdict+" badges", len(badge.FindAllString(rows, -1)), c.want)
			Equal(t, c.verdict+" badges with no filter", len(badge.FindAllString(everything, -1)), c.want)
			Equal(t, c.verdict+" through the API", len(All[trail.Row](w.Owner, "/v1/trail?enforced="+c.verdict)), c.want)
		}
		Equal(t, "proposals", strings.Count(owner.get("/activity?event=verdict").between("<tbody>", "</tbody>"), "<tr>"), 5)
		owner.get("/activity?enforced=%25").want(http.StatusBadRequest)
	})
}

func TestActivityDescribesFailedSignIns(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	owner := visitorOf(w, w.Owner)
	w.Client("").Post("/v1/signin", `{"email":"`+OwnerEmail+`","password":"not the password"}`).Want(http.StatusUnauthorized)
	Contains(t, owner.get("/activity").body, `value="person.sign_in_failed">Failed sign-in`)
	Eventually(t, "a row", func() bool {
		return strings.Contains(owner.get("/activity?event=person.sign_in_failed").body, OwnerEmail+": wrong password")
	})
}

func TestReceiptsAndErasureOnTheStoryPage(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	owner, admin := visitorOf(w, w.Owner), visitorOf(w, w.Owner.Invite("ada@acme.example", "admin"))
	id := refund(agent, "A-4471")
	path := "/activity/" + id
	Lacks(t, owner.get(path).body, `id="erase"`)
	owner.post("/inbox/"+id+"/answer", owner.get("/inbox/"+id).form("answer", "reject")).want(http.StatusSeeOther)
	Contains(t, owner.get(path).body, `id="erase"`, "A-4471")
	Lacks(t, admin.get(path).body, `id="erase"`)
	admin.post(path+"/erase", admin.get(path).form())
	Contains(t, owner.get(path).body, "A-4471")

	owner.post(path+"/erase", owner.get(path).form()).want(http.StatusSeeOther)
	page := owner.get(path).body
	Contains(t, page, "has been erased", "Content erased")
	Lacks(t, page, "A-4471", `id="erase"`, "with no parameters")
	Contains(t, admin.get(path+"/receipt").want(http.StatusOK).body, id, "action.erased")
	Contains(t, admin.get("/activity/export?format=csv").want(http.StatusOK).body, ",action.erased,")
}
