package api_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// everyRoute lists the API's routes as method and path, so that a new one is walked without anyone thinking of it.
func everyRoute(w *World) (routes [][2]string) {
	document := As[struct {
		Paths map[string]map[string]jsontext.Value `json:"paths"`
	}](w.Owner.Get("/openapi.json"))
	for _, path := range slices.Sorted(maps.Keys(document.Paths)) {
		for method := range document.Paths[path] {
			routes = append(routes, [2]string{strings.ToUpper(method), path})
		}
	}
	return routes
}

var pathParameter = regexp.MustCompile(`\{\w+\}`)

func TestNoRouteShowsAMemberWhatIsAnothers(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(TwoTeamsFile(t))
		mo := w.Owner.Invite("mo@acme.example", "member")
		others := w.PlantOthers()
		own := mo.NewAgent("support", "{}")
		mine := own.Expect(action.Held, "floor.money", "payments.refund", `{"order_id":"mine","amount":1999}`).TraceID
		w.Owner.Get("/v1/requests/"+mine).Want(200, Canary)
		hidden, nothing := append([]string{Canary}, others.IDs...), strings.Repeat("f", 32)
		bodies := map[string]string{
			"answer": `{"answer":"reject","digest":"d"}`, "preview": `{"digest":"d","parameters":{}}`, "{id}": `{}`,
		}
		for _, caller := range []*Client{mo, mo.NewToken(`["read","delegate"]`)} {
			for _, route := range everyRoute(w) {
				method, path := route[0], route[1]
				if !pathParameter.MatchString(path) {
					for _, query := range []string{"", "?payloads=true&agent=hr&newest_first=true", "?format=csv&payloads=true", "?trace_id=" + others.IDs[0]} {
						Lacks(t, caller.Get(path+query).Body, hidden...)
					}
					continue
				}
				body := bodies[path[strings.LastIndex(path, "/")+1:]]
				absent := caller.Do(method, pathParameter.ReplaceAllString(path, nothing), body)
				for _, id := range others.IDs {
					got := caller.Do(method, pathParameter.ReplaceAllString(path, id), body)
					Equal(t, method+" "+path, fmt.Sprint(got.Status, strings.ReplaceAll(got.Body, id, nothing)), fmt.Sprint(absent.Status, absent.Body))
				}
				if method == "GET" {
					Lacks(t, caller.Get(pathParameter.ReplaceAllString(path, mine)).Body, hidden...)
				}
			}
			Equal(t, "her requests", len(All[inbox.Card](caller, "/v1/requests")), 1)
			caller.Get("/v1/trail/actions/" + others.IDs[0]).Want(404)
			caller.Get("/v1/trail/actions/"+mine+"/receipt").Want(200, "mine")
			caller.Get("/v1/trail/export?payloads=true").Want(200, "mine", "delegation.created", "workspace.applied")
			caller.Get("/v1/trail/verify").Want(403)
			caller.Get("/v1/shadow").Want(200, `"items":[]`)
			Lacks(t, caller.Get("/v1/campaigns").Body, `"errors"`)
			Lacks(t, caller.Get("/v1/agents").Body, "26.99")
			caller.Post("/v1/explain", `{"agent":"hr","action":"notes.create","parameters":{}}`).Want(403)
			caller.Post("/v1/explain", `{"agent":"support","action":"notes.create","parameters":{},"delegation":"`+others.Delegation+`"}`).Want(404)
		}
		Lacks(t, mo.Post("/v1/requests/"+mine+"/reveal", "").Want(200).Body, hidden...)
		Lacks(t, mo.Post("/v1/requests/"+mine+"/preview", `{"digest":"`+mo.Card(mine).Digest+`","parameters":{"order_id":"x","amount":1999}}`).Want(200).Body, hidden...)
		mo.Post("/v1/requests/"+others.IDs[4]+"/answer", `{"answer":"approve","digest":"`+w.Owner.Card(others.IDs[4]).Digest+`"}`).Want(404)

		abe := w.Owner.Invite("abe@acme.example", "auditor")
		for _, path := range []string{"delegations", "requests", "tasks", "dead-letter", "shadow", "campaigns", "tokens", "trail/export?payloads=true"} {
			abe.Get("/v1/"+path).Want(200, Canary)
		}
		abe.Get("/v1/agents").Want(200, "26.99")
	})
}

func TestAMemberSeesTheRequestsThatTheyAreOrWereAskedAbout(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		file := TwoTeamsFile(t)
		w := NewOn(t, db).Start(file)
		mo, nat := w.Owner.Invite("mo@acme.example", "member"), w.Owner.Invite("nat@acme.example", "member")
		others := w.PlantOthers()
		sign := func() string { return others.Propose("contracts.sign", `{"with":"Northwind"}`).TraceID }
		answered, open := sign(), sign()
		sees := func(c *Client) (got string) {
			for _, id := range []string{answered, open} {
				got += fmt.Sprint(c.Get("/v1/requests/"+id).Status, " ")
			}
			return fmt.Sprint(got, len(All[inbox.Card](c, "/v1/requests")))
		}
		Equal(t, "the one who is asked", sees(mo), "200 200 2")
		Equal(t, "another member", sees(nat), "404 404 0")
		mo.Get("/v1/delegations/" + others.Delegation).Want(404)
		mo.Approve(answered)
		others.Await(answered, action.Succeeded)
		Equal(t, "its story", mo.Story(answered), w.Owner.Story(answered))
		for _, row := range All[trail.Row](mo, "/v1/trail?agent=hr") {
			Equal(t, row.Event+" is in reach", row.TraceID == answered || row.TraceID == open || row.Event == "agent.first_run_ended", true)
		}
		w.Clock.Advance(time.Minute)
		Eventually(t, "the open one is an insight of theirs", func() bool { return len(All[store.Insight](mo, "/v1/insights")) == 1 })

		w.Owner.Apply(w.Fill(Edit(t, file, "[[mo@acme.example]]", "[[nat@acme.example]]"))).Want(200)
		Equal(t, "the one who is asked now", sees(nat), "404 200 1")
		Equal(t, "the one who was", sees(mo), "200 200 1")
		Equal(t, "budgets for each", fmt.Sprint(len(nat.Card(open).Budgets), len(mo.Card(open).Budgets)), "1 0")
		mo.Answer(open, "approve").Want(403)

		w.Owner.Do("DELETE", "/v1/people/mo@acme.example", "").Want(204)
		Equal(t, "someone new at the address", sees(w.Owner.Invite("mo@acme.example", "member")), "404 404 0")

		adam := w.Owner.Invite("adam@acme.example", "admin")
		Equal(t, "an admin", sees(adam), "200 200 2")
		w.Owner.Apply(w.Fill(Edit(t, file, "[[mo@acme.example]]", "[[nat@acme.example, nia@acme.example]]"))).Want(200)
		Equal(t, "someone who joins while it is open", sees(w.Owner.Invite("nia@acme.example", "member")), "404 200 1")
		adam.Answer(open, "reject").Want(200)
		w.Owner.Do("PATCH", "/v1/people/adam@acme.example", `{"role":"member"}`).Want(200)
		Equal(t, "a former admin, who answered one", sees(adam), "404 200 0")
	})
}

func TestADelegationThatIsTakenOverLeavesItsFormerDelegatorsReach(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	mo := w.Owner.Invite("mo@acme.example", "member")
	agent := mo.NewAgent("support", "{}")
	read := "/v1/trail/actions/" + agent.Propose("orders.get", order).TraceID
	w.Owner.Apply(w.Fill(delegatedBy(t))).Want(200)
	mo.Get(read).Want(200)
	mo.Get("/v1/delegations/"+agent.Delegation).Want(200, `"budgets":[]`)
	w.Owner.Post("/v1/delegations/"+agent.Delegation+"/take-over", "").Want(200)
	mo.Get(read).Want(404)
	mo.Get("/v1/delegations").Want(200, `"items":[]`)
}

func TestNoMailTellsOfAnActionThatItsReaderCannotSee(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule)+notifyByMail)
	ann, bo := inviteAnnAndBo(w)
	w.Shop.Next("/refunds", busy)
	id := w.Owner.Delegate("trusted").Propose("payments.refund", `{"order_id":"W1","amount":30000}`).TraceID
	awaitMail(w, 2)
	ann.Approve(id)
	bo.Approve(id)
	awaitNextTry(w, id)
	w.Owner.Do("DELETE", "/v1/people/bo@acme.example", "").Want(204)
	newcomer := w.Owner.Invite("bo@acme.example", "member")
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	w.Clock.Advance(11 * time.Minute)
	w.Ended(id, action.Denied)
	awaitEmptyOutbox(w)
	Equal(t, "told of the stop", recipientsOf(w.Mail.Messages()[2:]), "ann@acme.example")
	Equal(t, "on their pages", fmt.Sprint(len(stoppedFor(w, ann)), len(stoppedFor(w, newcomer))), "1 0")
}
