// Package dispatch carries released actions out. It meets the agents' side only at a committed row, and it alone can
// reach the connectors and their credentials.
package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"github.com/countersign-gate/countersign/internal/base/telemetry"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/execute/secret"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Dispatcher is one node's executor.
type Dispatcher struct {
	store      *store.Store
	log        *slog.Logger
	telemetry  *telemetry.Telemetry
	connectors *connectors
	webhooks   *connector.Transport
	// notices is the way to memory for the replies to notices.
	notices *connector.Share
	// publicURL is where the links in notices lead.
	publicURL string
	watch     sessionWatch
	// exposed holds the files in force that have a command which is not started, by workspace.
	exposed map[string]*workspace.File

	mu    sync.Mutex
	lanes map[store.Queue]*lane
	pools map[store.Queue]*pool
	// inFlight holds the ids of the actions that this node is trying or recording.
	inFlight map[string]int
	// bytes is the size of all lanes' large actions, and cramped holds the lanes that wait for it to fall.
	bytes   int
	cramped map[store.Queue]*lane
	// wording is held while a notice's action is read.
	wording sync.Mutex
	stopped bool
	work    sync.WaitGroup
	// recording ends when a shutdown gives up on a database that is away.
	recording context.Context
	giveUp    context.CancelFunc
}

// lane is the work of one connector. Dispatcher.mu guards it.
type lane struct {
	// pool is the one that its last claim drew on, and reserved the room that a claim under way has taken from it.
	pool     *pool
	reserved int
	// recheck has the next claim go ahead although the pool is full, since the file may have raised its limit.
	recheck bool
	// wanted is set when there may be work that has not been claimed, and claiming while a goroutine is claiming it.
	wanted, claiming bool
	// calls counts the calls that it has begun.
	calls  int64
	agents map[string]*agentUse
	// bytes is the size of its large actions that are claimed, and claimBytes the part that a claim under way has taken.
	bytes, claimBytes int
	// failures counts the claims in a row that failed on the action failing. Only the goroutine that is claiming touches them.
	failing  string
	failures int
}

// job is one claimed piece of work.
type job struct {
	id  string
	run func()
	// bytes is its size if it is large.
	bytes int
	// use is nil for a notice.
	use *agentUse
}

// New makes a dispatcher. It claims nothing until [Dispatcher.Start].
func New(s *store.Store, secrets *secret.Keeper, log *slog.Logger, t *telemetry.Telemetry) *Dispatcher {
	d := &Dispatcher{
		store: s, log: log, telemetry: t, connectors: newConnectors(secrets), webhooks: connector.NewTransport(nil),
		lanes: map[store.Queue]*lane{}, pools: map[store.Queue]*pool{}, inFlight: map[string]int{}, cramped: map[store.Queue]*lane{},
		exposed: map[string]*workspace.File{},
	}
	d.notices, d.watch.nodes = d.connectors.memory.Share(), map[string]watchedNode{}
	d.recording, d.giveUp = context.WithCancel(context.Background())
	return d
}

// Start has the dispatcher act on each action as soon as it is released, and send links to publicURL.
func (d *Dispatcher) Start(publicURL string) {
	d.publicURL = publicURL
	d.store.Observe(func(signal store.Signal) {
		if notices := signal.Kind == store.NoticeQueued; notices || signal.Kind == store.ActionQueued {
			d.wake(store.Queue{Workspace: signal.Workspace, Name: signal.Name, Notices: notices})
		}
	})
}

// Sweep finds the work that no signal announces: retries that are due, and what a crashed node left behind.
func (d *Dispatcher) Sweep(ctx context.Context) error {
	lanes, err := d.store.DueQueues(ctx)
	if err != nil {
		return err
	}
	channels, err := d.store.DueChannels(ctx)
	if err != nil {
		return err
	}
	d.mu.Lock()
	for _, id := range append(lanes, channels...) {
		l := d.lane(id)
		l.wanted, l.recheck = true, true
		d.fill(id, l)
	}
	d.mu.Unlock()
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
	if err := d.endSessionsOn(d.recording, d.store.Node()); err != nil {
		d.log.Error("cannot record the end of this node's MCP sessions", "error", err)
	}
	d.giveUp()
	d.connectors.close()
	d.webhooks.Close()
}

func (d *Dispatcher) wake(id store.Queue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l := d.lane(id)
	l.wanted = true
	d.fill(id, l)
}

// lane finds or makes a lane. The caller holds d.mu.
func (d *Dispatcher) lane(id store.Queue) *lane {
	if d.lanes[id] == nil {
		d.lanes[id] = &lane{agents: map[string]*agentUse{}}
	}
	return d.lanes[id]
}

// fill starts a claim if the lane has work and room. The caller holds d.mu.
func (d *Dispatcher) fill(id store.Queue, l *lane) {
	if full := l.pool != nil && l.pool.free() == 0; !l.wanted || l.claiming || full && !l.recheck || d.stopped {
		return
	}
	claim := d.claimActions
	if id.Notices {
		claim = d.claimNotices
	}
	l.wanted, l.recheck, l.claiming = false, false, true
	d.work.Go(func() {
		jobs, more, err := claim(id, l, func(current store.Policy) int {
			d.mu.Lock()
			defer d.mu.Unlock()
			return d.reserve(id, l, current)
		})
		if err != nil {
			d.log.Error("cannot claim work", "workspace", id.Workspace, "lane", id.Name, "error", err)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		unused := l.reserved - len(jobs)
		l.claiming, l.wanted, l.reserved = false, l.wanted || more, 0
		for _, j := range jobs {
			l.claimBytes -= j.bytes
			d.begin(j, l)
		}
		d.returnClaimBytes(l)
		if l.pool != nil {
			d.release(l.pool, unused)
		}
		d.fill(id, l)
	})
}

// begin runs a job in the room that its claim took. The caller holds d.mu.
func (d *Dispatcher) begin(j job, l *lane) {
	p := l.pool
	d.inFlight[j.id]++
	use := cmp.Or(j.use, &agentUse{})
	l.calls++
	use.running, use.lastCall = use.running+1, l.calls
	d.work.Go(func() {
		j.run()
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.inFlight[j.id]--; d.inFlight[j.id] == 0 {
			delete(d.inFlight, j.id)
		}
		use.running--
		d.releaseBytes(l, j.bytes)
		d.release(p, 1)
	})
}
