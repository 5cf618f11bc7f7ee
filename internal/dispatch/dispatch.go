// Package dispatch carries released actions out. It meets the agents' side only at a committed row, and it alone can
// reach the connectors and their credentials.
package dispatch

import (
	"context"
	"log/slog"
	"sync"

	"github.com/countersign-gate/countersign/internal/secret"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/telemetry"
)

// laneWidth is how many calls one connector has in flight on one node.
const laneWidth = 32

// Dispatcher is one node's executor.
type Dispatcher struct {
	store      *store.Store
	log        *slog.Logger
	telemetry  *telemetry.Telemetry
	connectors *connectors

	mu    sync.Mutex
	lanes map[store.Lane]*lane
	// inFlight holds the ids of the actions that this node is trying or recording.
	inFlight map[string]int
	stopped  bool
	work     sync.WaitGroup
	// recording ends when a shutdown gives up on a database that is away.
	recording context.Context
	giveUp    context.CancelFunc
}

// lane is the work of one connector. Dispatcher.mu guards it.
type lane struct {
	busy int
	// wanted is set when there may be work that has not been claimed, and claiming while a goroutine is claiming it.
	wanted, claiming bool
}

// New makes a dispatcher. It claims nothing until [Dispatcher.Start].
func New(s *store.Store, secrets *secret.Keeper, log *slog.Logger, t *telemetry.Telemetry) *Dispatcher {
	d := &Dispatcher{
		store: s, log: log, telemetry: t, connectors: newConnectors(secrets), lanes: map[store.Lane]*lane{}, inFlight: map[string]int{},
	}
	d.recording, d.giveUp = context.WithCancel(context.Background())
	return d
}

// Start has the dispatcher act on each action as soon as it is released.
func (d *Dispatcher) Start() {
	d.store.Observe(func(signal store.Signal) {
		if signal.Kind == store.ActionQueued {
			d.wake(store.Lane{Workspace: signal.Workspace, Connector: signal.Name})
		}
	})
}

// Sweep finds the work that no signal announces: retries that are due, and what a crashed node left behind.
func (d *Dispatcher) Sweep(ctx context.Context) error {
	lanes, err := d.store.DueLanes(ctx)
	if err != nil {
		return err
	}
	for _, id := range lanes {
		d.wake(id)
	}
	return d.reapLeases(ctx)
}

// Drain stops claiming, and returns once the calls in flight have finished and been recorded. When ctx ends it stops
// trying to record, and what is left becomes unknown as after a crash.
func (d *Dispatcher) Drain(ctx context.Context) {
	d.mu.Lock()
	d.stopped = true
	d.mu.Unlock()
	stop := context.AfterFunc(ctx, d.giveUp)
	defer stop()
	d.work.Wait()
	d.giveUp()
	d.connectors.close()
}

func (d *Dispatcher) wake(id store.Lane) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l := d.lanes[id]
	if l == nil {
		l = &lane{}
		d.lanes[id] = l
	}
	l.wanted = true
	d.fill(id, l)
}

// fill starts a claim if the lane has work and room. The caller holds d.mu.
func (d *Dispatcher) fill(id store.Lane, l *lane) {
	room := laneWidth - l.busy
	if !l.wanted || l.claiming || room == 0 || d.stopped {
		return
	}
	l.wanted, l.claiming = false, true
	d.work.Go(func() {
		tries, more, err := d.claim(id, room)
		if err != nil {
			d.log.Error("cannot claim actions", "workspace", id.Workspace, "connector", id.Connector, "error", err)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		l.claiming, l.wanted, l.busy = false, l.wanted || more, l.busy+len(tries)
		for _, t := range tries {
			d.inFlight[t.call.TraceID]++
			d.work.Go(func() {
				d.run(t)
				d.mu.Lock()
				defer d.mu.Unlock()
				if d.inFlight[t.call.TraceID]--; d.inFlight[t.call.TraceID] == 0 {
					delete(d.inFlight, t.call.TraceID)
				}
				l.busy--
				d.fill(id, l)
			})
		}
		d.fill(id, l)
	})
}
