package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/audit"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheTrailDoesNotCryWolf(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.NewAgent("trusted", "{}")
	together(50, func(i int) {
		w.Clock.Advance(-time.Second)
		agent.Propose("orders.get", fmt.Sprintf(`{"order_id":"W%d","odd":"nul \u0000 \u2028 <&> 😀","big":9007199254740993}`, i))
	})
	w.CheckTrail()
	rows := All[trail.Row](w.Owner, "/v1/trail?limit=40")
	for i, row := range rows {
		Equal(t, "seq", row.Seq, int64(i+1))
	}
	newest := All[trail.Row](w.Owner, "/v1/trail?limit=7&newest_first=true&event=verdict&decision=permit&agent=trusted")
	Equal(t, "verdicts", len(newest), 50)
	Equal(t, "newest first", newest[0].Seq > newest[49].Seq, true)
	Equal(t, "version", newest[0].Version, 1)
	Contains(t, w.Shop.Calls("/")[0].Query, "big=9007199254740993")
}

func TestRowsHoldNoPayloads(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("support")
	id := As[action.Status](agent.Post("/v1/actions", `{"action":"messaging.send","idempotency_key":"private-key",
		"parameters":{"to":"private@customer.example","subject":"private","body":"private"},"context":{"private":1}}`)).TraceID
	w.Owner.Answer(id, "approve", `"note":"private"`).Want(200)
	agent.Await(id, action.Succeeded)
	w.Shop.Next("/notes", Respond(200, `"private"`), Respond(400, "private"))
	agent.Propose("notes.create", note)
	agent.Propose("notes.create", note)
	agent.Expect(action.Denied, "deny.destination", "messaging.send", mailTo("x@private.example"))
	Lacks(t, w.Owner.Get("/v1/trail/export").Want(200, id).Body+w.Log.String(), "private")
}

func TestTheDatabaseRefusesChangesToTheTrailAndVerifyFindsThem(t *testing.T) {
	t.Parallel()
	for change, brokenAt := range map[string]int64{
		`UPDATE trail SET body = replace(body, '"owner"', '"admin"') WHERE seq = 2`: 2,
		`DELETE FROM trail WHERE seq = 2`:                                           2,
		`DELETE FROM trail WHERE seq = 3`:                                           3,
	} {
		w := Start(t, File)
		Contains(t, fmt.Sprint(w.TrySQL(change)), "append-only")
		w.CheckTrail()
		w.UnguardTrail()
		w.SQL(change)
		got := As[audit.Verification](w.Owner.Get("/v1/trail/verify"))
		Equal(t, change, got.OK, false)
		Equal(t, change, *got.BrokenAt, brokenAt)
	}
}
