package pages_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// between returns the part of a page from one text to the next of another, which leaves out the banner.
func (r reply) between(from, to string) string {
	r.t.Helper()
	_, rest, found := strings.Cut(r.want(http.StatusOK).body, from)
	Equal(r.t, r.what+" has "+from, found, true)
	part, _, _ := strings.Cut(rest, to)
	return part
}

func TestAStoppedAgentSaysSoAndOffersOnlyWhatWillWork(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	mo := w.Owner.Invite("mo@acme.example", "member")
	owner, member := visitorOf(w, w.Owner), visitorOf(w, mo)
	agentPage := func(v *visitor, name string) string {
		return v.get("/agents/"+name).between(`id="agent-head"`, "</main>")
	}
	pull := As[store.Campaign](mo.Post("/v1/campaigns", `{"name":"kill_switch","agents":["buyer"]}`)).Pulls[0].ID
	for _, name := range []string{"buyer", "helper"} {
		Contains(t, agentPage(owner, name), "This agent is stopped", "mo@acme.example", "just now", `name="pull" value="`+pull)
		Contains(t, agentPage(member, name), "This agent is stopped")
		Lacks(t, agentPage(member, name), "Stop this agent", `name="pull"`)
		Contains(t, owner.get("/agents").between(`href="/agents/`+name, "</li>"), "Stopped", "mo@acme.example", pull)
	}
	Contains(t, agentPage(member, "support"), "Stop this agent")
	Lacks(t, agentPage(member, "support")+member.get("/agents").between(`href="/agents/support`, "</li>"), "Stopped")
	Lacks(t, agentPage(visitorOf(w, w.Owner.Invite("abe@acme.example", "auditor")), "support"), "Stop this agent")

	all := As[store.Campaign](w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`)).Pulls[1].ID
	Contains(t, agentPage(owner, "support"), "This agent is stopped", "stop of every agent")
	running := owner.get("/policy/campaigns").between(`id="running"`, "</section>")
	Contains(t, running, "stops <strong>buyer", "stops <strong>every agent", pull, all)
	Lacks(t, running, "kill_switch/stop")
	Lacks(t, member.get("/policy/campaigns").between(`id="running"`, "</section>")+member.get("/agents").between(`id="agents"`, "</ul>"), "<button")

	w.Owner.Do("DELETE", "/v1/kill-switch/pulls/"+pull, "").Want(http.StatusOK)
	Contains(t, owner.get("/activity").body, "Kill switch pulled", "Kill switch partly lifted", "buyer, stopped by mo@acme.example")
}

func TestThePagesShowErrorsAgainstTheRulesName(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "rules:\n", "rules:\n  - {name: trial, actions: [notes.create], if: params.size > 1, then: hold, shadow: true}\n"))
	owner, agent := visitorOf(w, w.Owner), w.Owner.Delegate("support")
	agent.Expect(action.Succeeded, "engine.error", "notes.create", `{}`)
	w.Owner.Post("/v1/campaigns", `{"name":"big","then":"hold","actions":["notes.create"],"if":"params.amount > 5000"}`).Want(http.StatusOK)
	id := agent.Expect(action.Denied, "engine.error", "notes.create", `{}`).TraceID

	shadow := owner.get("/policy/shadow").body
	Contains(t, shadow, "rule.trial", "failed to evaluate 2 times", "no such key: size")
	Lacks(t, shadow, "Nothing to report")
	Contains(t, owner.get("/policy/campaigns").between(">Big", "</li>"), "failed to evaluate 1 time", "no such key: amount", id)
	Contains(t, owner.get("/agents/support").between(">Trial", "</li>"), "failed to evaluate 2 times", "no such key: size")
	Contains(t, owner.get("/policy/explain?trace_id="+id).body, "<code>campaign.big</code> failed to evaluate")
	Contains(t, owner.get("/activity").body, "campaign.big, rule.trial failed to evaluate")
}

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
