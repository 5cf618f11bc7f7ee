package capacity

import (
	"context"
	"net/netip"
	"sync"
)

// Cost is what a call costs on one interface.
type Cost struct {
	// Factor is how many times its stored size something takes from when it is loaded until it has been sent.
	Factor int64
	// Calls is how many calls each counts as.
	Calls int
}

// The cost on each interface. MCP sends a result twice over, through an SDK that copies it, and a page marks its text up.
var (
	API   = Cost{Factor: 4, Calls: 1}
	MCP   = Cost{Factor: 12, Calls: 2}
	Pages = Cost{Factor: 16, Calls: 1}
)

// Caller is whose share a call takes from.
type Caller struct {
	agent bool
	name  string
}

// Agent is an agent, with all its delegations.
func Agent(workspace, name string) Caller { return Caller{true, workspace + " " + name} }

// Person is a person or an API token.
func Person(id string) Caller { return Caller{false, id} }

// call is one request. A context without one, such as the executor's, never waits.
type call struct {
	node   *Node
	conn   *conn
	source string

	mu    sync.Mutex
	kind  *kind
	cost  Cost
	owner string
	// need is what it has asked for, of which it keeps pinned to its end. It has taken held from pool.
	need, pinned, held int64
	pool               *Pool
	overdrawn, ended   bool
}

type callKey struct{}

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

// withCall runs use with the call's lock held, or returns outside if ctx is not that of a call.
func withCall[T any](ctx context.Context, outside T, use func(*call) T) T {
	c := callOf(ctx)
	if c == nil {
		return outside
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return use(c)
}

// Admit says whose call this is, before its body is read. Until then it is anonymous.
func Admit(ctx context.Context, cost Cost, caller Caller) error {
	return withCall(ctx, nil, func(c *call) error { return c.admit(ctx, cost, caller) })
}

func (c *call) admit(ctx context.Context, cost Cost, caller Caller) error {
	if c.kind != c.node.anonymous || c.ended {
		return nil
	}
	k := c.node.people
	if caller.agent {
		k = c.node.agents
	}
	if err := k.enter(caller.name, cost.Calls); err != nil {
		return err
	}
	c.shrink(0)
	c.kind, c.cost, c.owner = k, cost, caller.name
	if c.conn != nil {
		c.pinned = c.conn.protect()
	}
	return c.grow(ctx, c.pinned)
}

// Source names who is calling, so that slots can be shared fairly: the caller if it is known, and else its network address.
func Source(ctx context.Context) string { return withCall(ctx, "", (*call).name) }

func (c *call) name() string {
	if c.owner == "" {
		from, _ := netip.ParseAddrPort(c.source)
		address, bits := from.Addr().Unmap(), 32
		if address.Is6() {
			// One machine may have all of a /64.
			bits = 64
		}
		network, _ := address.Prefix(bits)
		c.owner = network.String()
	}
	return c.owner
}

// InCall reports whether ctx is that of a call, so that it is worth finding out the size of what is to be loaded.
func InCall(ctx context.Context) bool { return callOf(ctx) != nil }

// Load waits until the call has the memory to load so many stored bytes and to send them. It must not be called under a lock.
func Load(ctx context.Context, bytes int) error {
	return withCall(ctx, nil, func(c *call) error { return c.grow(ctx, c.memoryFor(bytes)) })
}

// TryLoad is [Load] for what is in memory already. If it fails, drop that and load it again.
func TryLoad(ctx context.Context, bytes int) bool {
	return withCall(ctx, true, func(c *call) bool { return c.tryGrow(c.memoryFor(bytes)) })
}

func (c *call) memoryFor(bytes int) int64 { return int64(bytes) * max(c.cost.Factor, API.Factor) }

// Pin says that so many of the bytes which the call holds stay in memory to its end.
func Pin(ctx context.Context, bytes int) {
	if c := callOf(ctx); c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pinned += int64(bytes)
	}
}

// Keep releases all that the call holds but so many bytes. Call it before a wait.
func Keep(ctx context.Context, bytes int) {
	if c := callOf(ctx); c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.shrink(c.pinned + int64(bytes))
	}
}

// MemoryScope returns a function that releases the memory that the call has reserved since.
func MemoryScope(ctx context.Context) (release func()) {
	c := callOf(ctx)
	if c == nil {
		return func() {}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.need
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.shrink(before)
	}
}

// want is what the call must hold to have more. Past a share it is a whole one, so that anything stored can be read.
func (c *call) want(more int64) (int64, *Pool) {
	want := min(c.need+more, c.kind.large.Share)
	if want <= c.kind.smallMax && c.pool != c.kind.large {
		return want, c.kind.small
	}
	return want, c.kind.large
}

func (c *call) tryGrow(more int64) bool {
	switch want, pool := c.want(more); {
	case c.ended || c.overdrawn || want <= max(c.kind.free, c.held):
	case pool == c.pool && pool.tryAcquire(c.name(), want-c.held):
		c.held = want
	case pool != c.pool && pool.tryAcquire(c.name(), want):
		c.moveTo(pool, want)
	default:
		return false
	}
	c.need += more
	return true
}

// grow never waits for a pool of which the call holds some.
func (c *call) grow(ctx context.Context, more int64) error {
	if c.tryGrow(more) {
		return nil
	}
	want, pool := c.want(more)
	if c.pool == c.kind.large {
		if err := c.kind.overdraft.Acquire(ctx, c.name(), 1); err != nil {
			return err
		}
		c.overdrawn = true
	} else {
		if c.pool != nil {
			pool = c.kind.large
		}
		if err := pool.Acquire(ctx, c.name(), want); err != nil {
			return err
		}
		c.moveTo(pool, want)
	}
	c.need += more
	return nil
}

func (c *call) moveTo(pool *Pool, taken int64) {
	if c.pool != nil {
		c.pool.Release(c.owner, c.held)
	}
	c.pool, c.held = pool, taken
}

func (c *call) shrink(to int64) {
	c.need = min(c.need, to)
	if c.overdrawn && c.need <= c.held {
		c.kind.overdraft.Release(c.owner, 1)
		c.overdrawn = false
	}
	switch {
	case c.pool == nil || c.need >= c.held:
	case c.need <= c.kind.free:
		c.moveTo(nil, 0)
	case c.pool == c.kind.large && c.need <= c.kind.smallMax && c.kind.small.tryAcquire(c.owner, c.need):
		c.moveTo(c.kind.small, c.need)
	default:
		c.pool.Release(c.owner, c.held-c.need)
		c.held = c.need
	}
}

func (c *call) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shrink(0)
	if c.conn != nil {
		c.conn.endCall()
	}
	if c.ended = true; c.kind != c.node.anonymous {
		c.kind.leave(c.owner, c.cost.Calls)
	}
}
