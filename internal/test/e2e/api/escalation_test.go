package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const day = 24 * time.Hour

func withApprovals(t *testing.T, keys string) string {
	return Edit(t, File, "approvals:\n  expire_after: 7d", "approvals: {"+keys+"}")
}

func awaitStory(w *World, id, want string) {
	w.T.Helper()
	Eventually(w.T, "the story "+want, func() bool { return w.Owner.Story(id) == want })
}

func insightKinds(w *World) string {
	var kinds []string
	for _, insight := range All[store.Insight](w.Owner, "/v1/insights") {
		kinds = append(kinds, string(insight.Kind))
	}
	return strings.Join(kinds, " ")
}

func stateOf(w *World, agent *Agent) string {
	return string(As[delegation.Delegation](w.Owner.Get("/v1/delegations/" + agent.Delegation)).State)
}

func TestAnUnansweredRequestClimbsThenPausesOnceThenExpires(t *testing.T) {
	t.Parallel()
	w := Start(t, withApprovals(t, "approvers: [[delegator], [nobody@acme.example], [mo@acme.example]], insight_after: 1h, escalate_after: 2h, expire_after: 9h"))
	dee, mo := w.Owner.Invite("dee@acme.example", "member"), w.Owner.Invite("mo@acme.example", "member")
	agent := dee.NewAgent("trusted", "{}")
	id := agent.Propose("payments.refund", refund).TraceID
	card := dee.Card(id)
	Equal(t, "escalates after", card.EscalatesAt.Sub(card.ProposedAt), 2*time.Hour)

	w.Clock.Advance(time.Hour)
	story := "verdict insight.created"
	awaitStory(w, id, story)
	mo.Post("/v1/requests/"+id+"/answer", `{"answer":"approve","digest":"`+w.Owner.Card(id).Digest+`"}`).Want(404)

	w.Clock.Advance(time.Hour)
	story += " request.escalated"
	awaitStory(w, id, story)
	Equal(t, "approvers", fmt.Sprint(mo.Card(id).Approvers), "[dee@acme.example mo@acme.example olga@acme.example]")
	Equal(t, "delegation", stateOf(w, agent), "waiting_on_you")

	w.Clock.Advance(2 * time.Hour)
	story += " insight.created"
	awaitStory(w, id, story)
	Equal(t, "insights", insightKinds(w), "delegation.paused request.unanswered")
	Equal(t, "a read while paused", agent.Propose("orders.get", order).State, action.Denied)
	mo.Post("/v1/delegations/"+agent.Delegation+"/resume", "").Want(404)
	dee.Post("/v1/delegations/"+agent.Delegation+"/resume", "").Want(200)

	w.Clock.Advance(5 * time.Hour)
	mo.Answer(id, "approve").Want(409, "expired")
	awaitStory(w, id, story+" request.expired")
	Equal(t, "delegation after expiry", stateOf(w, agent), "running")
	Equal(t, "insights after expiry", insightKinds(w), "request.unanswered")
	Equal(t, "refunds", len(w.Shop.Calls("/refunds")), 0)
	w.CheckTrail()
}

func TestExpiryPausesUnlessTheFileSaysNot(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{"expire_after: 1h": "paused", "expire_after: 1h, pause: false": "running"} {
		w := Start(t, withApprovals(t, keys))
		agent := w.Owner.Delegate("trusted")
		id := agent.Propose("payments.refund", refund).TraceID
		w.Clock.Advance(time.Hour)
		Eventually(t, "expiry", func() bool { return strings.Contains(w.Owner.Story(id), "request.expired") })
		Equal(t, keys, stateOf(w, agent), want)
	}
}

func TestDeadlinesThatPassWhileTheServerIsDownAreMet(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	w.Owner.Invite("al@acme.example", "admin")
	agent := w.Owner.Delegate("trusted")
	id := agent.Propose("payments.refund", refund).TraceID
	w.Stop()
	w.Clock.Advance(6 * day)
	w.Start(File)
	awaitStory(w, id, "verdict insight.created request.escalated request.escalated insight.created")
	Equal(t, "delegation", stateOf(w, agent), "paused")

	w.Owner.Approve(id)
	agent.Await(id, action.Succeeded)
	Equal(t, "insights once it is answered", insightKinds(w), "delegation.paused")
}

func TestOnlyAnAdminDismissesAnInsight(t *testing.T) {
	t.Parallel()
	w := Start(t, withApprovals(t, "insight_after: 1h"))
	id := w.Owner.Delegate("trusted").Propose("payments.refund", refund).TraceID
	w.Clock.Advance(time.Hour)
	awaitStory(w, id, "verdict insight.created")
	path := "/v1/insights/" + All[store.Insight](w.Owner, "/v1/insights")[0].ID
	w.Owner.Invite("mo@acme.example", "member").Do("DELETE", path, "").Want(404)
	w.Owner.Invite("abe@acme.example", "auditor").Do("DELETE", path, "").Want(403)
	w.Owner.Do("DELETE", path, "").Want(204)
	w.Owner.Do("DELETE", path, "").Want(404)
	Equal(t, "the request", w.Owner.Card(id).State, action.Held)
}
