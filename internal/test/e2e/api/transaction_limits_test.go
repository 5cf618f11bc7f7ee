package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func wantFewStatements(w *World, what string, most int) {
	w.T.Helper()
	if work := w.MostWork(); work.Statements == 0 || work.Statements > most {
		w.T.Errorf("%s: one change did %+v, and may take %d statements", what, work, most)
	}
}

func TestRecipientsAndRecordsAreReadAndWrittenInSets(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location).Start(Edit(t, File, "  ledger.post:", `  notes.mail: {connector: shop, operation: POST /mails, risk: external_send, to: params.to}
  notes.import: {connector: shop, operation: POST /imports, risk: write, creates: {kind: note, id: params.ids}}
  notes.purge: {connector: shop, operation: DELETE /purges, risk: destructive, changes: {kind: note, id: params.ids}}
  ledger.post:`))
		agent := w.Owner.Delegate("trusted")
		list := func(name string, count int) string {
			items := make([]string, count)
			for i := range items {
				items[i] = fmt.Sprintf(`"p%d@customer.example"`, i)
			}
			return fmt.Sprintf(`{%q:[%s]}`, name, strings.Join(items, ","))
		}
		w.MostWork()
		w.Approved(agent, action.Succeeded, "notes.mail", list("to", 1000))
		Equal(t, "the same people", agent.Propose("notes.mail", list("to", 1000)).State, action.Succeeded)
		Equal(t, "one more", agent.Propose("notes.mail", list("to", 1001)).State, action.Held)
		wantFewStatements(w, "recipients", 80)

		Equal(t, "making records", agent.Propose("notes.import", list("ids", 1000)).State, action.Succeeded)
		Equal(t, "deleting one more", agent.Propose("notes.purge", list("ids", 1001)).State, action.Held)
		Equal(t, "deleting its own", agent.Propose("notes.purge", list("ids", 1000)).State, action.Succeeded)
		Equal(t, "and again", agent.Propose("notes.purge", list("ids", 999)).State, action.Held)
		wantFewStatements(w, "records", 80)
	})
}

func TestRevokingWithLargeRequestsOpenReadsFewOfThemAtOnce(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	var last string
	for i := range 9 {
		last = agent.Propose("contracts.sign", fmt.Sprintf(`{"n":%d,"text":%q}`, i, strings.Repeat("x", 400<<10))).TraceID
	}
	digest := w.Owner.Card(last).Digest
	w.MostWork()
	w.Owner.Post("/v1/delegations/"+agent.Delegation+"/revoke", "").Want(200, `"open_requests":0`)
	agent.Send("", "k", "notes.create", `{}`).Want(401)
	w.Owner.Post("/v1/requests/"+last+"/answer", `{"answer":"approve","digest":"`+digest+`"}`).Want(409, "withdrawn")
	Eventually(t, "the last is recorded", func() bool { return w.Owner.Story(last) == "verdict request.withdrawn" })
	work := w.MostWork()
	Equal(t, fmt.Sprintf("%+v is under 2 MiB", work), work.Bytes < 2<<20, true)
}

func TestAFileWithManyAgentsIsAppliedInSets(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	var more strings.Builder
	for i := range 1500 {
		fmt.Fprintf(&more, "  agent%d: {scopes: [orders.get]}\n", i)
	}
	w.Owner.Apply(w.Fill(Edit(t, File, "  buyer:\n", more.String()+"  buyer:\n"))).Want(200)
	wantFewStatements(w, "adding them", 120)
	agent := w.Owner.NewAgent("agent7", `{}`)
	w.Owner.Apply(w.Fill(File)).Want(200)
	agent.Send("", "k", "orders.get", `{"order_id":"1"}`).Want(401)
	Eventually(t, "all is cleaned up", func() bool { return len(w.Values(`SELECT id FROM endings`)) == 0 })
	wantFewStatements(w, "removing them", 1100)
}

func TestTheKillSwitchStopsALongQueueInSteps(t *testing.T) {
	t.Parallel()
	w := Start(t, Edit(t, File, "deduplicates: 24h}", "deduplicates: 24h, concurrency: 1}"))
	agent := w.Owner.Delegate("trusted")
	stall, release := Stall(t)
	w.Shop.Next("/bank/entries", stall)
	for i := range 300 {
		agent.Send("?wait=0s", fmt.Sprint("k", i), "ledger.post", `{}`).Want(200)
	}
	w.MostWork()
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	wantFewStatements(w, "pulling it", 20)
	w.Owner.Apply(w.Fill(Edit(t, File, "deduplicates: 24h}", "deduplicates: 24h, concurrency: 256}"))).Want(200)
	release()
	Eventually(t, "all are stopped", func() bool { return len(w.Values(`SELECT id FROM actions WHERE state = 'queued'`)) == 0 })
	Equal(t, "calls", len(w.Shop.Calls("/bank")), 1)
	wantFewStatements(w, "stopping them", 1015)
}
