package pages_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestSavingSettingsKeepsSomeoneElsesCap(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	w.Owner.Delegate("buyer")
	member := w.Owner.Invite("max@acme.example", "member")
	agent, other := member.NewAgent("buyer", "{}"), visitorOf(w, member)
	job := "/delegations/" + agent.Delegation
	page := other.get(job)
	w.Owner.Do(http.MethodPatch, "/v1"+job, `{"toggles":{"cap":5,"stop_while_waiting":true}}`).Want(http.StatusOK)

	// A refusal must not bring the page's old, empty cap back as if it had been typed.
	Contains(t, other.submit(job, page.form("title", "Renamed", "cap", "", "ask_over", "x")).body, `name="cap" value="5"`, `value="Renamed"`)
	Contains(t, other.submit(job, page.form("title", "Renamed", "cap", "", "ask_over", "")).body, "Saved.")
	saved := As[delegation.Delegation](w.Owner.Get("/v1" + job))
	Equal(t, "the settings", fmt.Sprint(saved.Title, " ", saved.Toggles.Cap, " ", saved.Toggles.StopWhileWaiting), "Renamed 5 true")
	Equal(t, "an action over the cap", agent.Propose("addresses.verify", `{"price":60}`).State == action.Succeeded, false)

	refused := other.submit(job, page.form("title", "Look after the shop", "cap", "50", "ask_over", ""))
	Contains(t, refused.body, "delegation was max@acme.example", "“Never spend more than” was changed to “5”", `value="50"`, `value="Renamed"`)
	Equal(t, "the cap", As[delegation.Delegation](w.Owner.Get("/v1"+job)).Toggles.Cap.String(), "5")
	other.submit(job, refused.form("title", "Renamed", "cap", "50", "ask_over", "", "stop_while_waiting", "on"))
	Equal(t, "the cap, once they were told", As[delegation.Delegation](w.Owner.Get("/v1"+job)).Toggles.Cap.String(), "50")
}

func TestAStalePageUndoesNothing(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	ada, job := visitorOf(w, w.Owner.Invite("ada@acme.example", "admin")), "/delegations/"+agent.Delegation
	w.Owner.Invite("max@acme.example", "member")
	other := "/people/" + All[account.Person](w.Owner, "/v1/people")[1].ID
	dead := failedRefund(w, agent, "A-1")
	const sale = `{"name":"sale","then":"hold","actions":["roles.grant"]}`
	w.Owner.Post("/v1/campaigns", sale).Want(http.StatusOK)
	for _, c := range []struct {
		path      string
		meanwhile func()
	}{
		{other + "/role", func() { w.Owner.Do(http.MethodPatch, "/v1"+other, `{"role":"auditor"}`).Want(http.StatusOK) }},
		{"/policy/campaigns/sale/stop", func() {
			w.Owner.Do(http.MethodDelete, "/v1/campaigns/sale", "").Want(http.StatusNoContent)
			w.Owner.Post("/v1/campaigns", sale).Want(http.StatusOK)
		}},
		{"/dead-letter/" + dead + "/dismiss", func() {
			w.Shop.Next("/refunds", HangUp)
			w.Owner.Post("/v1/dead-letter/"+dead+"/retry", "").Want(http.StatusOK)
			agent.Await(dead, action.Unknown)
		}},
		{job + "/rotate", func() { w.Owner.Post("/v1"+job+"/rotate", "").Want(http.StatusOK) }},
		{job + "/resume", func() { w.Owner.Post("/v1"+job+"/pause", "").Want(http.StatusOK) }},
	} {
		old := ada.get("/people").form("role", "member")
		c.meanwhile()
		rows := trailRows(w)
		Contains(t, ada.submit(c.path, old).want(http.StatusPreconditionFailed).body, OwnerEmail)
		Equal(t, "trail rows after "+c.path, trailRows(w), rows)
		ada.submit(c.path, ada.get("/people").form("role", "member")).want(http.StatusOK)
	}

	old := ada.get(job).form()
	w.Owner.Do(http.MethodPatch, "/v1"+job, `{"title":"Renamed"}`).Want(http.StatusOK)
	Contains(t, ada.submit(job+"/pause", old).body, "The delegation is paused")
	Contains(t, ada.submit(job+"/revoke", old).body, "The delegation is revoked")
}
