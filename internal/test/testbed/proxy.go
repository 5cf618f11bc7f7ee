package testbed

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// Link is the network between a node and PostgreSQL, which a test can break.
type Link struct {
	// Location reaches the database through the link.
	Location string

	mu    sync.Mutex
	down  bool
	conns []net.Conn
	// lose holds text that marks the next transaction whose commit is to go unanswered.
	lose atomic.Pointer[[]byte]
}

// NewLink puts a link in front of the PostgreSQL at location.
func NewLink(t testing.TB, location string) *Link {
	u, err := url.Parse(location)
	Must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	target, query := u.Host, u.Query()
	query.Set("sslmode", "disable")
	u.Host, u.RawQuery = listener.Addr().String(), query.Encode()
	link := &Link{Location: u.String()}
	t.Cleanup(func() {
		_ = listener.Close()
		link.Cut()
	})
	go func() {
		for {
			node, err := listener.Accept()
			if err != nil {
				return
			}
			go link.carry(node, target)
		}
	}()
	return link
}

func (l *Link) carry(node net.Conn, target string) {
	defer func() { _ = node.Close() }()
	database, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	l.mu.Lock()
	down := l.down
	l.conns = append(l.conns, node, database)
	l.mu.Unlock()
	if down {
		return
	}
	go func() {
		_, _ = io.Copy(node, database)
		_, _ = node.Close(), database.Close()
	}()
	buffer := make([]byte, 1<<20)
	for marked := false; ; {
		n, err := node.Read(buffer)
		if err != nil {
			_ = database.Close()
			return
		}
		if mark := l.lose.Load(); mark != nil && bytes.Contains(buffer[:n], *mark) {
			marked = l.lose.CompareAndSwap(mark, nil)
		}
		lost := marked && bytes.Contains(buffer[:n], []byte("COMMIT\x00"))
		if lost {
			_ = node.Close()
		}
		if _, err := database.Write(buffer[:n]); err != nil || lost {
			return
		}
	}
}

// Cut breaks every connection, and refuses new ones until [Link.Mend].
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = true
	for _, conn := range l.conns {
		_ = conn.Close()
	}
}

// Mend lets connections through again.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

// LoseCommitOf lets the next transaction that sends the given text commit, but drops the database's reply.
func (l *Link) LoseCommitOf(text string) { l.lose.Store(new([]byte(text))) }
