package pages_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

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
