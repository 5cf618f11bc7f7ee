package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/admin"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// pullSwitch returns the pulls that are in force afterwards. fields start with a comma.
func pullSwitch(by *Client, fields string) []store.Pull {
	by.T.Helper()
	return As[store.Campaign](by.Post("/v1/campaigns", `{"name":"kill_switch"`+fields+`}`).Want(200)).Pulls
}

func describePulls(pulls []store.Pull) string {
	var lines []string
	for _, p := range pulls {
		lines = append(lines, fmt.Sprint(p.By, p.Agents))
	}
	return strings.Join(lines, " ")
}

func untilIn(w *World, d time.Duration) string {
	return `,"until":"` + w.Clock.Now().Add(d).Format(time.RFC3339) + `"`
}

func TestEachPullOfTheKillSwitchIsLiftedAlone(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(File)
		mo, support, trusted := w.Owner.Invite("mo@acme.example", "member"), w.Owner.Delegate("support"), w.Owner.Delegate("trusted")
		pullSwitch(mo, `,"agents":["support"]`)
		pulls := pullSwitch(w.Owner, `,"agents":["trusted"]`)
		Equal(t, "pulls", describePulls(pulls), "mo@acme.example[support] "+OwnerEmail+"[trusted]")
		Equal(t, "entries", len(All[store.Campaign](mo, "/v1/campaigns")), 1)

		lift := "/v1/kill-switch/pulls/" + pulls[0].ID
		Equal(t, "left", describePulls(As[admin.Lifted](w.Owner.Do("DELETE", lift, "")).StillOn), OwnerEmail+"[trusted]")
		support.Expect(action.Succeeded, "policy.read", "orders.get", order)
		trusted.Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
		row := All[trail.Row](w.Owner, "/v1/trail?event=campaign.pull_lifted")[0]
		Equal(t, "the row", fmt.Sprint(row.Details), "map[agents:support pull:"+pulls[0].ID+" pulled_by:mo@acme.example]")
		Equal(t, "rows that say the switch is off", len(All[trail.Row](w.Owner, "/v1/trail?event=campaign.stopped")), 0)

		pullSwitch(mo, `,"agents":["support"]`)
		w.Owner.Do("DELETE", lift, "").Want(404, "already been lifted")
		support.Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
		w.Owner.Do("DELETE", "/v1/campaigns/kill_switch", "").Want(204)
		Equal(t, "entries", len(All[store.Campaign](mo, "/v1/campaigns")), 0)
		Equal(t, "rows that say the switch is off", len(All[trail.Row](w.Owner, "/v1/trail?event=campaign.stopped")), 1)
		w.Owner.Post("/v1/backtest", w.Fill(File)).Want(200, `"replayed":5,"changed":0`)
	})
}

func TestAPullThatRunsOutNeitherEndsNorProlongsAnother(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	support, trusted := w.Owner.Delegate("support"), w.Owner.Delegate("trusted")
	pullSwitch(w.Owner, `,"agents":["trusted"]`)
	pullSwitch(w.Owner, untilIn(w, time.Hour))
	support.Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
	w.Clock.Advance(2 * time.Hour)
	support.Expect(action.Succeeded, "policy.read", "orders.get", order)
	trusted.Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
	pullSwitch(w.Owner, `,"agents":["buyer"]`)
	Equal(t, "stored pulls", len(w.Values(`SELECT name FROM campaigns`)), 2)
}

func TestOneAgentIsLiftedFromThePullsThatNameIt(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	lift := func(agent string) Reply { return w.Owner.Do("DELETE", "/v1/kill-switch/agents/"+agent, "") }
	pullSwitch(w.Owner, `,"agents":["support","buyer"]`)
	pullSwitch(w.Owner.Invite("mo@acme.example", "member"), `,"agents":["support","helper"]`)
	lift("trusted").Want(404)
	lift("support").Want(200, `"still_on":[]`)
	w.Owner.Delegate("support").Expect(action.Succeeded, "policy.read", "orders.get", order)
	Equal(t, "what still stops the assistant", describePulls(As[admin.Lifted](lift("helper")).StillOn), OwnerEmail+"[buyer]")
	lift("helper").Want(409, "no pull names helper")
	w.Owner.Delegate("helper").Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
}

func TestPullsAreBoundedAndNeverRefused(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "  trusted:\n", "  a: {scopes: [orders.get]}\n  b: {scopes: [orders.get]}\n  trusted:\n"))
	first := pullSwitch(w.Owner, untilIn(w, time.Hour))
	Equal(t, "a shorter pull", fmt.Sprint(pullSwitch(w.Owner, untilIn(w, time.Minute))), fmt.Sprint(first))
	longer := pullSwitch(w.Owner, "")
	Equal(t, "a longer one replaces it", len(longer) == 1 && longer[0].Until.IsZero() && longer[0].ID != first[0].ID, true)
	Equal(t, "the same again", fmt.Sprint(pullSwitch(w.Owner, "")), fmt.Sprint(longer))
	Equal(t, "rows", len(All[trail.Row](w.Owner, "/v1/trail?event=campaign.started")), 2)

	agents := []string{"a", "b", "support", "trusted", "buyer", "helper"}
	var pulls []store.Pull
	for set := 1; set < 1<<len(agents); set++ {
		var names []string
		for i, name := range agents {
			if set>>i&1 == 1 {
				names = append(names, name)
			}
		}
		pulls = pullSwitch(w.Owner, `,"agents":["`+strings.Join(names, `","`)+`"]`)
	}
	Equal(t, "twenty, and the agent that came after them", len(pulls), 21)
}

func TestPullingTheKillSwitchAgainNeverLiftsIt(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	member, agent := w.Owner.Invite("mo@acme.example", "member"), w.Owner.Delegate("trusted")
	member.Post("/v1/campaigns", `{"name":"kill_switch","agents":["trusted"]}`).Want(200)
	member.Post("/v1/campaigns", `{"name":"kill_switch","agents":["buyer"],"until":"2026-07-15T14:30:00Z"}`).Want(200, `["buyer","trusted"]`)
	member.Post("/v1/campaigns", `{"name":"freeze","then":"hold"}`).Want(403)
	w.Owner.Post("/v1/campaigns", `{"name":"freeze","then":"hold","until":"2026-07-15T14:30:00Z"}`).Want(200)
	w.Owner.Post("/v1/campaigns", `{"name":"loosen","then":"permit"}`).Want(400)
	w.Owner.Post("/v1/campaigns", `{"name":"typo","then":"deny","actions":["note.*"]}`).Want(400)
	w.Clock.Advance(time.Hour)
	Equal(t, "in force", len(All[store.Campaign](member, "/v1/campaigns")), 1)
	denied := agent.Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
	Equal(t, "active_campaigns", strings.Join(denied.ActiveCampaigns, " "), "kill_switch")
}
