package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestChangesToOneRecordRunOneAtATimeInTheOrderProposed(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "  ledger.post:", `  notes.set: {connector: shop, operation: POST /set, risk: destructive, changes: {kind: note, id: params.ids}}
  ledger.post:`))
	agent := w.Owner.Delegate("trusted")
	var ids []string
	for n, records := range []string{`[7]`, `[7,7]`, `[7,8]`, `[8]`, `[9]`, `[7]`} {
		ids = append(ids, agent.Propose("notes.set", fmt.Sprintf(`{"ids":%s,"n":%d}`, records, n)).TraceID)
	}
	stalled, release := Stall(t)
	w.Shop.Next("/set", stalled, Respond(http.StatusOK, "{}"), Respond(http.StatusTooManyRequests, "{}", "Retry-After", "60"))
	// The last is running when the earlier ones are released. The first stays held, and holds nothing up.
	w.Owner.Approve(ids[5])
	Eventually(t, "the first call", func() bool { return len(w.Shop.Calls("/set")) == 1 })
	for _, n := range []int{2, 3, 1, 4} {
		w.Owner.Approve(ids[n])
	}
	agent.Await(ids[4], action.Succeeded)
	Equal(t, "calls while record 7 is being changed", len(w.Shop.Calls("/set")), 2)

	release()
	Eventually(t, "a try that is put off", func() bool { return agent.Status(ids[1]).Error != nil })
	Equal(t, "the one behind it", agent.Status(ids[2]).Attempts, 0)
	w.Clock.Advance(time.Minute)
	agent.Await(ids[3], action.Succeeded)
	var order []string
	for _, call := range w.Shop.Calls("/set") {
		order = append(order, call.Body[len(call.Body)-2:len(call.Body)-1])
	}
	Equal(t, "the order of the calls", strings.Join(order, " "), "5 4 1 1 2 3")
	Equal(t, "what is left in line", w.Values(`SELECT COUNT(*) FROM changing`)[0], "0")
}
