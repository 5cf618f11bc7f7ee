package capacity

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// A connection's weight is what it has sent before anyone knows whose it is. A line of the head takes lineBytes
	// beyond its text. What passes lightBytes counts towards maxWeight for all connections.
	lineBytes  = 128
	lightBytes = 12 << 10
	maxWeight  = 16 << 20
)

// connections makes room for a new connection by closing the oldest spare one, which is any without an admitted call.
// There are fewer admitted calls than connections, so nobody is kept out.
type connections struct {
	limit int

	mu sync.Mutex
	// spare and heavy are oldest first. heavy holds the spare ones that count towards weight.
	spare, heavy list.List
	open         int
	weight       int64
}

type conn struct {
	net.Conn
	all   *connections
	stall time.Duration

	weight            atomic.Int64
	inCall, protected atomic.Bool
	// all.mu guards these.
	spare, heavy *list.Element
	counted      int64
	closed       bool
}

type connKey struct{}

type listener struct {
	net.Listener
	node *Node
}

// Serve is server.Serve, with every limit in place.
func (n *Node) Serve(server *http.Server, l net.Listener) error {
	server.Handler = n.Handler(server.Handler)
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) }
	return server.Serve(listener{l, n})
}

func (l listener) Accept() (net.Conn, error) {
	all := &l.node.connections
	for {
		accepted, err := l.Listener.Accept()
		if errors.Is(err, syscall.EMFILE) && all.closeOldest(&all.spare) {
			continue
		} else if err != nil {
			return nil, err
		}
		c := &conn{Conn: accepted, all: all, stall: l.node.stall}
		all.mu.Lock()
		all.open++
		full := all.open > all.limit
		c.spare = all.spare.PushBack(c)
		all.mu.Unlock()
		if full {
			all.closeOldest(&all.spare)
		}
		return c, nil
	}
}

func (all *connections) closeOldest(of *list.List) bool {
	all.mu.Lock()
	oldest := of.Front()
	all.mu.Unlock()
	if oldest != nil {
		_ = oldest.Value.(*conn).Close()
	}
	return oldest != nil
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && !c.protected.Load() {
		more := n
		if !c.inCall.Load() {
			more += lineBytes * bytes.Count(p[:n], []byte{'\n'})
		}
		if weight := c.weight.Add(int64(more)); weight > lightBytes {
			c.count(weight - lightBytes)
		}
	}
	return n, err
}

// count makes the connection heavy, and closes the oldest such while they weigh too much together.
func (c *conn) count(weight int64) {
	all := c.all
	all.mu.Lock()
	defer all.mu.Unlock()
	if c.spare == nil {
		return
	}
	if c.heavy == nil {
		c.heavy = all.heavy.PushBack(c)
	}
	all.weight, c.counted = all.weight+weight-c.counted, weight
	for all.weight > maxWeight {
		all.mu.Unlock()
		all.closeOldest(&all.heavy)
		all.mu.Lock()
	}
}

// Write cuts off a reader that takes nothing. Progress renews the deadline, so a reply may be of any length.
func (c *conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		if err = c.SetWriteDeadline(time.Now().Add(c.stall)); err == nil {
			var n int
			n, err = c.Conn.Write(p[written:min(written+stepBytes, len(p))])
			written += n
		}
	}
	return written, err
}

// CloseWrite lets the server end a connection without losing its last reply.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *conn) Close() error {
	c.all.mu.Lock()
	if c.unlist(); !c.closed {
		c.closed = true
		c.all.open--
	}
	c.all.mu.Unlock()
	return c.Conn.Close()
}

// beginCall weighs the head as it was parsed, since what was read may have held the start of the body.
func (c *conn) beginCall(r *http.Request) {
	weight := len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			weight += len(name) + len(value) + lineBytes
		}
	}
	c.inCall.Store(true)
	if before := c.weight.Swap(int64(weight)); max(before, int64(weight)) > lightBytes {
		c.count(max(int64(weight)-lightBytes, 0))
	}
}

// protect keeps the connection open until its call ends, and returns the weight that the call takes over.
func (c *conn) protect() int64 {
	c.protected.Store(true)
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	c.unlist()
	return max(c.weight.Load()-lightBytes, 0)
}

func (c *conn) endCall() {
	c.weight.Store(0)
	c.inCall.Store(false)
	c.protected.Store(false)
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if c.unlist(); !c.closed {
		c.spare = c.all.spare.PushBack(c)
	}
}

func (c *conn) unlist() {
	if c.spare != nil {
		c.all.spare.Remove(c.spare)
	}
	if c.heavy != nil {
		c.all.heavy.Remove(c.heavy)
	}
	c.all.weight -= c.counted
	c.spare, c.heavy, c.counted = nil, nil, 0
}
