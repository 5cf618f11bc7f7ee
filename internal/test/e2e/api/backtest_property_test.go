package api_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// history drives a server at random. Its caps are low and its names few, so that a slip in any ledger flips a verdict.
type history struct {
	*World
	random *rand.Rand
	agents []*Agent
	owners map[string]*Agent
	// These say how the services behave for the length of one step.
	status, total, record, word atomic.Int64
}

func (h *history) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/engine":
		word := []string{"hold", "deny", "broken", "permit"}[min(h.word.Load(), 3)]
		Respond(200, `{"result":{"decision":"`+word+`"}}`)(w, r)
	case r.URL.Path == "/orders/gone":
		Respond(404, `{}`)(w, r)
	case r.Method == http.MethodGet:
		Respond(200, fmt.Sprintf(`{"customer":"Ann","total":%d.25}`, h.total.Load()))(w, r)
	default:
		Respond(int(h.status.Load()), fmt.Sprintf(`{"id":"n%d"}`, h.record.Load()))(w, r)
	}
}

func oneOf[T any](h *history, choices ...T) T { return choices[h.random.IntN(len(choices))] }

func (h *history) parameters(name string) string {
	switch name {
	case "addresses.verify":
		return price(fmt.Sprint(1+h.random.IntN(12), oneOf(h, "", ".5")))
	case "payments.refund":
		return fmt.Sprintf(`{"order_id":"W1","amount":%d,"currency":%q}`, 100+h.random.IntN(900), oneOf(h, "USD", "USD", "EUR"))
	case "messaging.send":
		return mailTo(oneOf(h, "ann", "bo") + "@customer.example")
	case "notes.create", "notes.delete":
		return fmt.Sprintf(`{"id":"n%d"}`, h.random.IntN(2))
	default:
		return fmt.Sprintf(`{"order_id":%q}`, oneOf(h, "W1", "W1", "gone"))
	}
}

func (h *history) propose() {
	agent := oneOf(h, h.agents...)
	name := oneOf(h, "addresses.verify", "addresses.verify", "addresses.verify", "addresses.verify", "payments.refund", "messaging.send", "messaging.send",
		"notes.create", "notes.delete", "notes.delete", "orders.get", "orders.reship", "orders.put")
	h.owners[agent.Propose(name, h.parameters(name)).TraceID] = agent
}

// deal does one of the moves to an action on a list. It may be refused, which is part of a history too.
func (h *history) deal(list string, moves ...string) {
	cards := All[inbox.Card](h.Owner, "/v1/"+list)
	if len(cards) == 0 {
		return
	}
	card := oneOf(h, cards[max(len(cards)-4, 0):]...)
	id, agent := card.TraceID, h.owners[card.TraceID]
	var reply Reply
	switch move := oneOf(h, moves...); move {
	case "approve", "reject":
		reply = h.Owner.Answer(id, move)
	case "edit":
		reply = h.Owner.Answer(id, "approve", editTo(h.parameters(card.Action)))
	case "withdraw":
		reply = agent.Post("/v1/actions/"+id+"/withdraw", "")
	case "retry":
		reply = h.Owner.Post("/v1/dead-letter/"+id+"/retry", `{"accept_duplicate":true}`)
	default:
		reply = h.Owner.Post("/v1/dead-letter/"+id+"/"+move, "")
	}
	if reply.Status != http.StatusConflict && agent.Status(id).State != action.Held {
		reply.Want(200)
		agent.Get("/v1/actions/" + id + "?wait=30s").Want(200)
	}
}

func (h *history) live(steps int) {
	for range steps {
		h.status.Store(oneOf[int64](h, 200, 200, 200, 200, 400, 500))
		h.record.Store(h.random.Int64N(2))
		h.word.Store(h.random.Int64N(40))
		switch roll := h.random.IntN(100); {
		case roll < 55:
			h.propose()
		case roll < 80:
			h.deal("requests", "approve", "approve", "approve", "approve", "edit", "reject", "withdraw")
		case roll < 92:
			h.deal("dead-letter", "retry", "retry", "done", "dismiss")
		case roll < 95:
			oneOf(h, h.agents...).Post("/v1/usage", fmt.Sprintf(`{"amount":"2.5","idempotency_key":"%d"}`, h.random.Int())).Want(200)
		case roll < 97:
			h.total.Store(h.random.Int64N(9))
		default:
			h.Owner.Do(http.MethodPatch, "/v1/delegations/"+h.agents[0].Delegation, fmt.Sprintf(`{"toggles":{"cap":"%d"}}`, 40+h.random.IntN(60))).Want(200)
		}
	}
}

func (h *history) delegate() {
	h.agents = []*Agent{h.Owner.NewAgent("trusted", `{"cap":"50"}`), h.Owner.NewAgent("trusted", "{}"), h.Owner.Delegate("buyer"), h.Owner.Delegate("helper")}
}

func TestTheUnchangedFileReproducesEveryVerdict(t *testing.T) {
	t.Parallel()
	var reasons [6][]string
	t.Cleanup(func() {
		Contains(t, strings.Join(slices.Concat(reasons[:]...), " "), "budget.checkpoint", "budget.hard_stop", "floor.first_message", "policy.external_send",
			"floor.foreign_record", "policy.destructive", "invalid.lookup", "external.unnamed", "engine.error",
			"request.edited", "request.renewed", "dead_letter.retried", "dead_letter.done", "usage.reported")
	})
	for seed := range len(reasons) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			h := &history{World: New(t), random: rand.New(rand.NewPCG(uint64(seed), 1)), owners: map[string]*Agent{}}
			services := httptest.NewServer(h)
			t.Cleanup(services.Close)
			h.Clock.Advance(16 * day)
			file := strings.ReplaceAll(withEngine(withLookups(t, File), "SHOP_URL/engine", "20s"), "SHOP_URL", services.URL)
			file = Edit(t, file, "scopes: [addresses.verify, orders.get, notes.create]", "scopes: [addresses.verify, orders.*, notes.*]", "cap: 100", "cap: 70",
				"admin: permit}", "admin: permit}\n    budget: {cap: 150, per: month}", "currency: USD}", "currency: USD, precedence: "+[]string{"strictest", "first"}[seed%2]+"}")
			h.Start(Edit(t, file, "cap: 70", "cap: 30", "POST /notes", "POST /memos", "rules:\n", "rules:\n  - {name: quiet, actions: [messaging.send], then: hold}\n"))
			h.Owner.Delegate("trusted")
			h.delegate()
			h.live(80)
			h.Owner.Apply(h.Fill(file)).Want(200)
			h.live(150)
			h.Clock.Advance(day)
			h.Owner = h.SignIn(OwnerEmail, "")
			h.delegate()
			h.live(150)

			got := backtestOf(h.World, file)
			for _, change := range got.changes {
				if change.Version == 2 {
					t.Errorf("not reproduced: %+v", change)
				}
			}
			var verdicts int64
			for _, row := range All[trail.Row](h.Owner, "/v1/trail?limit=200") {
				if reasons[seed] = append(reasons[seed], row.Event, row.Reason); row.Event == "verdict" && row.Delegation != "" {
					verdicts++
				}
			}
			for _, count := range got.NotReplayed {
				verdicts -= count
			}
			Equal(t, "verdicts replayed", got.Replayed, verdicts)
			// Only the earlier version can have left the engine unasked.
			if len(got.NotReplayed) > 1 || got.Replayed < 170 {
				t.Errorf("replayed %d, and not %v", got.Replayed, got.NotReplayed)
			}
		})
	}
}
