package pages_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestACardShowsBeforeAndAfter(t *testing.T) {
	t.Parallel()
	w := Start(t, widerFile(t))
	agent, owner := w.Owner.Delegate("support"), visitorOf(w, w.Owner)
	w.Shop.Next("/orders/A-7", Respond(http.StatusOK, `{"status":"packed","gift":false,"pin":"731904","customer":{"id":"C-1"},
		"shipping":{"address":"3 Quay Street","city":"Duluth"},"billing":{"city":"Portland"}}`))
	id := agent.Propose("orders.update", `{"id":"A-7","status":"packed","gift":true,"pin":"550218","address":"18 Harbour Lane","city":"Ely"}`).TraceID
	page := owner.get("/inbox/" + id).body
	_, rest, _ := strings.Cut(page, "Before and after")
	changes, record, _ := strings.Cut(rest, "The record as it stands")
	Contains(t, changes, "shipping.address", "<del><bdi>3 Quay Street", "<ins><bdi>18 Harbour Lane", "<del><code>false", "<ins><code>true", "<bdi>pin<")
	Lacks(t, changes, "status", "city", "customer.id")
	Contains(t, record, "billing.city", "Portland", "packed")
	Lacks(t, page, "731904", "550218")

	story := owner.get("/activity/" + lastLookup(w)).want(http.StatusOK).body
	Contains(t, story, "Countersign made this read itself", "Countersign’s own lookup", "What it found", "<bdi>3 Quay Street")
	Lacks(t, story, `href="/delegations/"`, "Proposed", "Explain the verdict")
	Contains(t, owner.get("/policy/explain?trace_id="+lastLookup(w)).body, "No layer judges such a read")
}

func TestTheShadowReport(t *testing.T) {
	t.Parallel()
	w := Start(t, widerFile(t))
	agent, owner := w.Owner.Delegate("support"), visitorOf(w, w.Owner)
	Contains(t, owner.get("/policy/shadow").body, "Nothing to report", "Watch notes")
	id := agent.Propose("notes.create", `{"text":"one"}`).TraceID
	page := owner.get("/policy/shadow").body
	Contains(t, page, "held 1 proposal<", "/activity/"+id)
	Lacks(t, page, "Nothing to report")

	w.Clock.Advance(25 * time.Hour)
	owner = visitorOf(w, w.SignIn(OwnerEmail, "acme"))
	Lacks(t, owner.get("/policy/shadow?days=1").want(http.StatusOK).body, id)
	Contains(t, owner.get("/policy/shadow?days=0").body, "a number of days")
}

func TestExplainingAProposal(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	owner := visitorOf(w, w.Owner)
	id := agent.Propose("payments.refund", `{"order_id":"A-1","amount":1999,"card":"`+cardNumber+`"}`).TraceID
	Contains(t, owner.get("/activity/"+id).body, `href="/policy/explain?trace_id=`+id)
	page := owner.get("/policy/explain?trace_id=" + id).want(http.StatusOK)
	Contains(t, page.body, `The floor</strong> <span class="badge warn">Held`, `Hard limits</strong> <span class="badge good">No objection`, "floor.money")
	Lacks(t, page.body, cardNumber)
	Lacks(t, owner.get("/policy/explain?trace_id=none").want(http.StatusNotFound).body, `id="explanation"`)

	before := trailRows(w)
	form := page.form("agent", "support", "action", "payments.refund", "parameters", `{"order_id":"A-1","amount":200000}`)
	Contains(t, owner.submit("/policy/explain", form).want(http.StatusOK).body, "Imagined", "Denied", "rule.big_refunds")
	Equal(t, "trail rows", trailRows(w), before)
	form.Set("parameters", "{oops")
	page = owner.submit("/policy/explain", form)
	Contains(t, page.body, "must be valid JSON")
	Equal(t, "the parameters", page.typed(), "{oops")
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

func TestEveryPageOfTheLocalGateSaysUngoverned(t *testing.T) {
	t.Parallel()
	const banner = "<strong>Ungoverned.</strong>"
	w := New(t)
	config := w.Config(widerFile(t))
	config.Gate = store.LocalGate
	w.Node = w.Run(config)
	w.Owner = w.SignIn(OwnerEmail, "acme")
	agent := w.Owner.NewAgent("support", "{}")
	// Nothing is ever held here, so one action stands for all, and the pages about requests show their refusals.
	id := agent.Propose("payments.refund", `{"order_id":"A-1","amount":1999}`).TraceID
	s := &scene{World: w, agent: agent, refund: id, mail: id, task: id, invalid: id, answer: id, overwrite: id, lookup: id, suggestion: "none"}
	owner := visitorOf(w, w.Owner)
	for _, path := range append(s.pages(), "/no-such-page") {
		page := owner.get(path)
		if page.status == http.StatusSeeOther {
			page = owner.get(page.location())
		}
		Equal(t, "banners on "+path, strings.Count(page.body, banner), 1)
	}
	Contains(t, newVisitor(t, w.URL).get("/signin").body, banner)

	governed, _ := start(t)
	Lacks(t, visitorOf(governed, governed.Owner).get("/inbox").body, banner)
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
