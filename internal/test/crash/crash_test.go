//go:build linux

package crash_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/audit"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

var kills = flag.Int("kills", 6, "how often the crash drill kills a node")

// job is one thing that the agent wants done, once.
type job struct {
	name, parameters string
	// traceID is what the server acknowledged, and approved says that it acknowledged an approval.
	traceID  string
	approved bool
}

type drill struct {
	t     *testing.T
	nodes []*process
	owner *Client
	agent *Agent

	mu   sync.Mutex
	jobs []*job
	next atomic.Int64
	over atomic.Bool
}

// persist sends a request to any node until one answers, as a careful client does.
func (d *drill) persist(send func(url string) Reply) (reply Reply) {
	Eventually(d.t, "a node answers", func() bool {
		reply = send(d.nodes[rand.N(len(d.nodes))].url())
		return reply.Status != 0 && reply.Status != 503
	})
	return reply
}

func (d *drill) work() {
	for !d.over.Load() {
		n := d.next.Add(1)
		j := &job{
			name:       []string{"notes.create", "ledger.post", "payments.refund"}[n%3],
			parameters: fmt.Sprintf(`{"amount":1,"currency":"USD","order_id":"job %d"}`, n),
		}
		status := As[action.Status](d.persist(func(url string) Reply {
			return d.agent.At(url).Send([]string{"?wait=0s", "?wait=100ms"}[n%2], fmt.Sprint(n), j.name, j.parameters)
		}))
		j.traceID = status.TraceID
		if status.State == action.Held {
			path := "/v1/requests/" + j.traceID
			card := As[inbox.Card](d.persist(func(url string) Reply { return d.owner.At(url).Get(path) }))
			reply := d.persist(func(url string) Reply {
				return d.owner.At(url).Post(path+"/answer", fmt.Sprintf(`{"answer":"approve","digest":%q}`, card.Digest))
			})
			if j.approved = true; reply.Status != 200 {
				reply.Want(409, "approved it")
			}
		}
		d.mu.Lock()
		d.jobs = append(d.jobs, j)
		d.mu.Unlock()
	}
}

func TestPromise8TheCrashDrill(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) { crash(t, SQLite(t), 1) })
	t.Run("two nodes on postgres", func(t *testing.T) { crash(t, Postgres(t), 2) })
}

func crash(t *testing.T, location string, nodes int) {
	w, d := NewOn(t, location), &drill{t: t}
	for range nodes {
		d.nodes = append(d.nodes, launch(w, "2s"))
	}
	d.owner = d.nodes[0].signIn()
	d.agent = d.owner.Delegate("trusted")
	var workers sync.WaitGroup
	stop := func() {
		d.over.Store(true)
		workers.Wait()
	}
	defer stop()
	for range 16 {
		workers.Go(d.work)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range *kills {
		// Every other round, a call is sure to be cut off; the rest strike wherever the load happens to be.
		if round%2 == 0 {
			stall, _ := Stall(t)
			w.Shop.Next([]string{"/notes", "/bank/entries", "/refunds"}[round/2%3], stall, stall, stall)
		}
		target := d.next.Load() + 60 + random.Int64N(100)
		Eventually(t, "the load goes on", func() bool { return d.next.Load() >= target })
		victim := d.nodes[random.IntN(nodes)]
		victim.kill()
		victim.start()
	}
	stop()
	d.audit(w)
}

func (d *drill) audit(w *World) {
	t, agent, owner := d.t, d.agent.At(d.nodes[0].url()), d.owner.At(d.nodes[0].url())
	states := map[string]action.State{}
	for _, j := range d.jobs {
		if reply := agent.Get("/v1/actions/" + j.traceID + "?wait=30s"); reply.Status != 404 {
			states[j.traceID] = As[action.Status](reply).State
		}
	}
	// The bank honours idempotency keys, so there an effect is a new key. Everywhere else it is a request.
	effects, seen := map[string]int{}, map[string]bool{}
	for _, call := range w.Shop.Calls("/") {
		if call.Path != "/bank/entries" || !seen[call.Key()] {
			effects[call.Body]++
		}
		seen[call.Key()] = true
	}
	var lost, duplicated, unknown int
	for _, j := range d.jobs {
		state := states[j.traceID]
		if effects[j.parameters] > 1 {
			duplicated++
		}
		switch {
		case state == action.Unknown:
			unknown++
		case state != action.Succeeded || effects[j.parameters] == 0:
			lost++
			t.Errorf("%s %s (approved: %t) is %q with %d effects", j.name, j.parameters, j.approved, state, effects[j.parameters])
		}
	}
	t.Logf("actions %d, kills %d, lost %d, duplicated %d, unknown %d (the slowest %v after its try began, with a timeout of 2s)",
		len(d.jobs), *kills, lost, duplicated, unknown, slowestUnknown(t, owner))
	Equal(t, "duplicated", duplicated, 0)
	Equal(t, "the drill cut calls off", unknown > 0, true)
	Equal(t, "in the dead letter", len(All[inbox.Card](owner, "/v1/dead-letter")), unknown)
	Equal(t, "actions stored, with the warm-up", w.Values(`SELECT COUNT(*) FROM actions`)[0], fmt.Sprint(len(d.jobs)+1))
	Equal(t, "the chain verifies", As[audit.Verification](owner.Get("/v1/trail/verify")).OK, true)
}

func slowestUnknown(t *testing.T, owner *Client) (slowest time.Duration) {
	tried := map[string]time.Time{}
	for _, row := range All[trail.Row](owner, "/v1/trail?limit=1000") {
		at, err := time.Parse(time.RFC3339, row.At)
		Must(t, err)
		if row.Event == "attempt" {
			tried[row.TraceID] = at
		} else if row.State == string(action.Unknown) {
			slowest = max(slowest, at.Sub(tried[row.TraceID]))
		}
	}
	return slowest
}
