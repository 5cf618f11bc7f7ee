package api_test

import (
	"fmt"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestOneAgentsBacklogAtAConnectorDoesNotHoldUpAnothers(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db)
		config := w.Config(Edit(t, File, "    backoff: 1ms\n    headers:", "    concurrency: 2\n    headers:"))
		config.MaxQueued = 10
		w.Node = w.Run(config)
		w.Owner = w.SignIn(OwnerEmail, "")
		busy, other := w.Owner.Delegate("buyer"), w.Owner.Delegate("trusted")
		first, finishFirst := Stall(t)
		rest, _ := Stall(t)
		w.Shop.Next("/notes", first)
		var sent int
		Eventually(t, "the queue is full", func() bool {
			w.Shop.Next("/notes", rest)
			sent++
			return busy.Send("?wait=0s", fmt.Sprint(sent), "notes.create", note).Status == 503 && len(w.Shop.Calls("/notes")) == 2
		})
		busy.Send("?wait=0s", "one more", "notes.create", note).Want(503, "the limit is 10")

		id := As[action.Status](other.Send("?wait=0s", "read", "orders.get", order).Want(200)).TraceID
		finishFirst()
		other.Await(id, action.Succeeded)
	})
}
