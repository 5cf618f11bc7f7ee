package testbed

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Canary is in all the text of [Others].
const Canary = "CANARY"

// TwoTeamsFile adds to [File] the agent hr, which no member may delegate, and rules that leave traces of its actions.
func TwoTeamsFile(t testing.TB) string {
	t.Helper()
	return Edit(t, File, "  trusted:\n", "  hr: {scopes: [\"*\"], budget: {cap: 9000, per: month}}\n  trusted:\n", "rules:\n", `rules:
  - {name: trial, actions: [notes.create], then: hold, shadow: true}
  - {name: broken, actions: [notes.create], if: "params[params.text] == 1", then: deny, shadow: true}
  - {name: ask_mo, actions: [contracts.sign], then: hold, approvers: [[mo@acme.example]]}
`, "  expire_after: 7d\n", "  expire_after: 7d\n  insight_after: 1m\n")
}

// Others is what the owner has had hr do: something of every kind that a page or a route can show.
type Others struct {
	*Agent
	// IDs are those of the delegation, its actions and insights, and a token.
	IDs []string
}

// PlantOthers makes [Others] under [TwoTeamsFile]. It moves the clock on by a minute.
func (w *World) PlantOthers() Others {
	w.T.Helper()
	made := As[delegation.Delegation](w.Owner.Post("/v1/delegations", `{"agent":"hr","title":"`+Canary+`"}`))
	o := Others{Agent: &Agent{Client: w.Client(made.Key), Delegation: made.ID}}
	propose := func(name, parameters string) string {
		o.IDs = append(o.IDs, o.Propose(name, strings.ReplaceAll(parameters, "…", Canary)).TraceID)
		return o.IDs[len(o.IDs)-1]
	}
	w.Shop.Next("/orders/"+Canary, Respond(200, `{"salary":"`+Canary+`"}`))
	propose("orders.get", `{"order_id":"…"}`)
	w.Owner.Post("/v1/agents/hr/end-first-run", "").Want(200)
	w.Owner.Post("/v1/campaigns", `{"name":"audit","then":"hold","actions":["ledger.post"],"if":"params[params.text] == 1"}`).Want(200)
	propose("ledger.post", `{"text":"…"}`)
	w.Shop.Next("/notes", Respond(422, `{"error":"`+Canary+`"}`))
	o.Await(propose("notes.create", `{"text":"…"}`), action.Failed)
	propose("tasks.create", `{"title":"…"}`)
	propose("payments.refund", `{"order_id":"…","amount":1999}`)
	paid := propose("payments.refund", `{"order_id":"…-2","amount":1999}`)
	w.Owner.Answer(paid, "approve", `"note":"`+Canary+`"`).Want(200)
	o.Await(paid, action.Succeeded)
	o.Post("/v1/usage", `{"amount":"7","idempotency_key":"u"}`).Want(200)
	w.Clock.Advance(time.Minute)
	Eventually(w.T, "the open request is an insight", func() bool { return strings.Contains(w.Owner.Get("/v1/insights").Body, string(store.Unanswered)) })
	for _, insight := range All[store.Insight](w.Owner, "/v1/insights") {
		if slices.Contains(o.IDs, insight.TraceID) {
			o.IDs = append(o.IDs, insight.ID)
		}
	}
	token := As[account.Token](w.Owner.Post("/v1/tokens", `{"name":"`+Canary+`","permissions":["read"]}`))
	o.IDs = append(o.IDs, token.ID, o.Delegation)
	return o
}
