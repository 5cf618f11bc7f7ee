package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// startTwo runs two nodes, started together on an empty PostgreSQL schema, and returns the second.
func startTwo(t *testing.T, file string) (*World, *Node) {
	t.Parallel()
	w := NewOn(t, Postgres(t))
	nodes := make([]*Node, 2)
	together(2, func(i int) { nodes[i] = w.Run(w.Config(file)) })
	w.Node = nodes[0]
	w.Owner = w.SignIn(OwnerEmail, "")
	return w, nodes[1]
}

func TestNodesThatStartTogetherSetUpOnce(t *testing.T) {
	w, _ := startTwo(t, File)
	Equal(t, "migrations", fmt.Sprint(w.Values(`SELECT COUNT(*) - COUNT(DISTINCT version_id) FROM schema_versions`)), "[0]")
	Equal(t, "versions", len(All[trail.Row](w.Owner, "/v1/trail?event=workspace.applied")), 1)
	Equal(t, "owners", len(All[account.Person](w.Owner, "/v1/people")), 1)
}

func TestTwoNodesKeepOneChainOneClaimAndOneBudget(t *testing.T) {
	w, second := startTwo(t, File)
	agent := w.Owner.Delegate("buyer")
	agents := []*Agent{agent, agent.At(second.URL)}
	together(60, func(i int) {
		agents[i%2].Send("", fmt.Sprint("note ", i/2), "notes.create", note).Want(200, "succeeded")
	})
	Equal(t, "notes", len(w.Shop.Calls("/notes")), 30)

	w.Approved(agent, action.Succeeded, "addresses.verify", price("80"))
	together(40, func(i int) { agents[i%2].Propose("addresses.verify", price("3")) })
	Equal(t, "spend", spent(w, agent), "$98.00")
	Equal(t, "checks", len(w.Shop.Calls("/address-checks")), 7)
	w.CheckTrail()
}

func TestATimerFiresOnceOnTwoNodes(t *testing.T) {
	w, second := startTwo(t, Edit(t, File, "expire_after: 7d", "expire_after: 1h"))
	agent := w.Owner.Delegate("trusted")
	for range 20 {
		agent.Propose("contracts.sign", `{}`)
	}
	w.Clock.Advance(time.Hour)
	expired := func() int { return len(All[trail.Row](w.Owner, "/v1/trail?event=request.expired")) }
	Eventually(t, "the requests expire", func() bool { return expired() >= 20 })
	second.Stop()
	Equal(t, "expiries", expired(), 20)
}

func TestWhatOneNodeAcknowledgesBindsTheOther(t *testing.T) {
	w, second := startTwo(t, File)
	agent := w.Owner.Delegate("support").At(second.URL)
	agent.Expect(action.Succeeded, "policy.write", "notes.create", note)
	w.Owner.Apply(w.Fill(Edit(t, File, "notes.*, ", ""))).Want(200)
	agent.Expect(action.Denied, "deny.scope", "notes.create", note)
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	agent.Expect(action.Denied, "campaign.kill_switch", "orders.get", order)
	w.Owner.Post("/v1/delegations/"+agent.Delegation+"/rotate", `{"overlap":"0s"}`).Want(200)
	agent.Send("", "k", "orders.get", order).Want(401)
}

func TestAWaitWakesWhenAnotherNodeFinishes(t *testing.T) {
	w, second := startTwo(t, File)
	agent := w.Owner.Delegate("support")
	id := agent.Propose("payments.refund", refund).TraceID
	watcher, err := store.Open(t.Context(), w.DB, store.Options{Now: w.Clock.Now})
	Must(t, err)
	defer func() { Must(t, watcher.Close()) }()
	finished, stop := watcher.Watch(store.Signal{Kind: store.ActionFinished, Workspace: "acme", Name: id})
	defer stop()

	waited := make(chan Reply)
	go func() { waited <- agent.At(second.URL).Get("/v1/actions/" + id + "?wait=60s") }()
	w.Owner.Approve(id)
	(<-waited).Want(200, "succeeded")
	// A wait also looks now and then, so only this shows that the signal itself crossed.
	Eventually(t, "the signal reaches a third node", func() bool { return len(finished) > 0 })
}

func TestANodeThatStallsPastItsLease(t *testing.T) {
	w, _ := startTwo(t, File)
	agent := w.Owner.Delegate("trusted")
	stall, release := Stall(t)
	w.Shop.Next("/notes", stall)
	id := As[action.Status](agent.Send("?wait=0s", "k", "notes.create", note)).TraceID
	Eventually(t, "the call arrives", func() bool { return len(w.Shop.Calls("/notes")) == 1 })
	w.Clock.Advance(33 * time.Second)
	agent.Await(id, action.Unknown)

	release()
	Eventually(t, "the late answer is recorded", func() bool { return agent.Status(id).State == action.Succeeded })
	Equal(t, "dead letter", len(All[inbox.Card](w.Owner, "/v1/dead-letter")), 0)
	Equal(t, "calls", len(w.Shop.Calls("/notes")), 1)
}

func TestALockedWorkspaceHoldsNoOtherUp(t *testing.T) {
	t.Parallel()
	w := NewOn(t, Postgres(t)).Start(File, Edit(t, File, "id: acme", "id: rival"))
	ours, theirs := w.Owner.Delegate("trusted"), w.SignIn(OwnerEmail, "rival").Delegate("trusted")
	holder, err := pgx.Connect(t.Context(), w.DB)
	Must(t, err)
	_, err = holder.Exec(t.Context(), `BEGIN; SELECT 1 FROM workspaces WHERE id = 'acme' FOR UPDATE`)
	Must(t, err)
	waited := make(chan Reply, 1)
	go func() { waited <- ours.Send("", "k", "notes.create", note) }()
	for range 5 {
		theirs.Expect(action.Succeeded, "policy.write", "notes.create", note)
	}
	Equal(t, "answers in the locked workspace", len(waited), 0)
	Must(t, holder.Close(t.Context()))
	(<-waited).Want(200, "succeeded")
}
