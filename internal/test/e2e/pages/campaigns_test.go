package pages_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheKillSwitch(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	const banner, lookUp = "#banner [role=alert]", `{"order_id":"A-1"}`
	b, member := tabOf(t, w, w.Owner), tabOf(t, w, w.Owner.Invite("max@acme.example", "member"))
	member.open("/delegations")
	b.open("/activity")
	b.click("#stop")
	Equal(t, "before it is confirmed", agent.Propose("orders.get", lookUp).State, action.Succeeded)
	b.follow("#stop-confirm")
	Equal(t, "the page", eval[string](b, "location.pathname"), "/activity")
	Contains(t, b.text(banner), "kill switch is on", OwnerEmail)
	Equal(t, "while it is on", agent.Propose("orders.get", lookUp).State, action.Denied)

	member.until(find(banner))
	Equal(t, "a member can lift it", member.has(".lift"), false)

	b.open("/people")
	b.follow(".lift")
	Equal(t, "the banner", b.has(banner), false)
	Equal(t, "once it is lifted", agent.Propose("orders.get", lookUp).State, action.Succeeded)
}

func TestEachPullOfTheKillSwitchIsShownAndLiftedApart(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	buyer := w.Owner.Delegate("buyer")
	owner, other := visitorOf(w, w.Owner), visitorOf(w, w.Owner.Invite("max@acme.example", "member"))
	other.post("/kill-switch", other.get("/agents/buyer").form("agent", "buyer"))
	page := owner.submit("/kill-switch", owner.get("/agents/support").form("agent", "support", "back", "/people"))
	Contains(t, page.body, "on for buyer.</strong> <bdi>max@acme.example", "on for support.</strong> <bdi>"+OwnerEmail)

	lift := page.form()
	Contains(t, owner.submit("/kill-switch/lift", lift).body, "still on for buyer")
	const order = `{"order_id":"A-1"}`
	Equal(t, "the agent whose pull was lifted", agent.Propose("orders.get", order).State, action.Succeeded)
	Equal(t, "the other", buyer.Propose("orders.get", order).State, action.Denied)

	other.post("/kill-switch", other.get("/agents/support").form("agent", "support"))
	lift.Set("once", "another tab")
	Contains(t, owner.submit("/kill-switch/lift", lift).body, "Nothing was lifted")
	Equal(t, "after a stale lift", agent.Propose("orders.get", order).State, action.Denied)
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

func TestACampaignStartsEndsAndStops(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	owner := visitorOf(w, w.Owner)
	zone, err := time.LoadLocation("America/New_York")
	Must(t, err)
	end := w.Clock.Now().Add(time.Hour).Truncate(time.Minute).In(zone)
	form := owner.get("/policy/campaigns").form("name", "sale", "then", "deny", "actions", "notes.create, orders.get", "agents", "support")
	for until, want := range map[string]string{"soon": "written as", "2001-01-01T09:00": "in the past"} {
		form.Set("until", until)
		Contains(t, owner.submit("/policy/campaigns", form).body, want, `value="notes.create, orders.get"`, `value="support" checked`, "No campaign is running")
	}
	form.Set("until", end.Format("2006-01-02T15:04"))
	Contains(t, owner.get(owner.post("/policy/campaigns", form).location()).body, "Refuses notes.create, orders.get from support", end.Format("15:04 MST"))
	w.Clock.Set(end.Add(-time.Minute))
	Equal(t, "before the end", agent.Propose("notes.create", `{"text":"one"}`).State, action.Denied)
	w.Clock.Set(end)
	Equal(t, "after the end", agent.Propose("notes.create", `{"text":"two"}`).State, action.Succeeded)

	owner.post("/policy/campaigns", owner.get("/policy/campaigns").form("name", "freeze", "then", "deny")).want(http.StatusSeeOther)
	Equal(t, "with no end", agent.Propose("notes.create", `{"text":"three"}`).State, action.Denied)
	Contains(t, owner.get(owner.post("/policy/campaigns/freeze/stop", owner.get("/policy/campaigns").form()).location()).body, "No campaign is running")
	Equal(t, "once stopped", agent.Propose("notes.create", `{"text":"four"}`).State, action.Succeeded)
}
