// Package mcpconn carries actions out as tool calls to an MCP server, over stdio or streamable HTTP. It speaks the
// protocol itself, because the SDK's client re-encodes results and repeats calls that ask for input.
package mcpconn

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-gate/countersign/internal/dispatch/internal/connector"
)

// startPatience outlasts a try, so that a first start that downloads the server is not cut short again and again.
const startPatience = 2 * time.Minute

// Config says how to reach the server: by Command and Env, or by URL and Headers. Its secrets have been read.
type Config struct {
	Command []string
	Env     map[string]string
	URL     string
	Headers map[string]string
	// Scrub takes credentials out of a child's stderr before it is cut to size.
	Scrub func(string) string
}

// Upstream is a [connector.Connector] for one MCP server.
type Upstream struct {
	dial    func(notified func(method string)) (link, error)
	listing atomic.Pointer[Listing]
	running sync.WaitGroup

	mu      sync.Mutex
	current *session
}

// New returns a connector whose operations are tool names. It starts and connects to nothing yet.
func New(config Config) (*Upstream, error) {
	if len(config.Command) > 0 {
		return &Upstream{dial: func(notified func(string)) (link, error) { return dialStdio(config, notified) }}, nil
	}
	header, err := fixedHeader(config.Headers)
	if err != nil {
		return nil, err
	}
	return &Upstream{dial: func(notified func(string)) (link, error) { return dialHTTP(config.URL, header, notified), nil }}, nil
}

// Do sends one tools/call.
func (u *Upstream) Do(ctx context.Context, call connector.Call) connector.Answer {
	var err error
	if call.Parameters, err = call.Send.Rename(call.Parameters); err != nil {
		return connector.Refuse(err)
	}
	s, err := u.acquire(ctx)
	if err != nil {
		return connector.Answer{Outcome: connector.NotDone, Message: connector.Text("nothing was sent: " + err.Error())}
	}
	defer s.calls.Done()
	reply, err := s.callTool(ctx, call)
	if err != nil {
		return answerError(err)
	}
	return answerResult(reply, call)
}

// Listing returns what the server last said of its tools, or nil. Each new listing is a new pointer.
func (u *Upstream) Listing() *Listing { return u.listing.Load() }

// Close ends the session, and returns once every child process has been reaped.
func (u *Upstream) Close() {
	u.mu.Lock()
	if u.current != nil {
		u.current.retire()
	}
	u.mu.Unlock()
	u.running.Wait()
}

// acquire returns an established session, on whose calls the caller must call Done.
func (u *Upstream) acquire(ctx context.Context) (*session, error) {
	s, err := u.join()
	if err != nil {
		return nil, err
	}
	select {
	case <-s.ready:
		err = s.failure
	case <-ctx.Done():
		err = errors.New("it was not ready within the timeout")
	}
	if err != nil {
		s.calls.Done()
		return nil, fmt.Errorf("cannot set up a session with the MCP server: %w%s", err, s.link.lastWords())
	}
	return s, nil
}

func (u *Upstream) join() (*session, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.current == nil || !u.current.usable() {
		s, err := newSession(u.dial)
		if err != nil {
			return nil, err
		}
		u.current = s
		u.running.Go(func() { u.supervise(s) })
	}
	u.current.calls.Add(1)
	return u.current, nil
}

// supervise sees a session from its handshake to its end.
func (u *Upstream) supervise(s *session) {
	ctx, cancel := context.WithTimeout(s.life, startPatience)
	s.failure = s.handshake(ctx)
	cancel()
	if s.failure != nil {
		s.retire()
	}
	close(s.ready)
	var watching sync.WaitGroup
	if s.failure == nil {
		watching.Go(func() { s.followTools(&u.listing) })
		watching.Go(s.listen)
	}
	select {
	case <-s.life.Done():
	case <-s.link.broken():
	}
	// Under the lock, so that no call joins once the wait has begun.
	u.mu.Lock()
	s.retire()
	u.mu.Unlock()
	s.calls.Wait()
	s.link.close()
	watching.Wait()
}
