package capacity_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// node serves a handler whose calls say who they are and what they do.
type node struct {
	t       *testing.T
	address string
	// A call with "stay" says on staying that it has its memory, and ends when leave is closed. ended has how each write went.
	staying chan struct{}
	leave   chan struct{}
	ended   chan error
}

func serve(t *testing.T, limits capacity.Limits) *node {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	n := &node{t, listener.Addr().String(), make(chan struct{}, 100), make(chan struct{}), make(chan error, 1)}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := n.handle(w, r); err != nil {
			httpapi.Refuse(r.Context(), slog.New(slog.DiscardHandler), err).Write(w)
		}
	})}
	go func() { _ = capacity.New(limits).Serve(server, listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return n
}

func (n *node) handle(w http.ResponseWriter, r *http.Request) (err error) {
	ctx, query := r.Context(), r.URL.Query()
	if key := query.Get("key"); key != "" {
		return capacity.CheckCredential(ctx, key, func() (bool, error) {
			n.stayIfAsked(r)
			return key == "right", nil
		})
	}
	if query.Has("agent") {
		err = capacity.Admit(ctx, capacity.API, capacity.Agent("acme", query.Get("agent")))
	} else if query.Has("person") {
		err = capacity.Admit(ctx, capacity.API, capacity.Person(query.Get("person")))
	}
	if err != nil {
		return err
	}
	if _, err := capacity.ReadBody(w, r, 1<<20); err != nil {
		return err
	}
	for _, load := range query["load"] {
		mebibytes, _ := strconv.Atoi(load)
		if err := capacity.Load(ctx, mebibytes<<20); err != nil {
			return err
		}
	}
	if query.Has("wait") {
		capacity.Keep(ctx, 0)
	}
	n.stayIfAsked(r)
	if query.Has("endless") {
		for chunk := make([]byte, 1<<20); err == nil; {
			_, err = w.Write(chunk)
		}
		n.ended <- err
	}
	return nil
}

func (n *node) stayIfAsked(r *http.Request) {
	if r.URL.Query().Has("stay") {
		n.staying <- struct{}{}
		select {
		case <-n.leave:
		case <-r.Context().Done():
		}
	}
}

func (n *node) post(query, body string) Reply {
	return NewClient(n.t, "http://"+n.address, "").Post("/?"+query, body)
}

func (n *node) dial(text string) net.Conn {
	conn, err := new(net.Dialer).DialContext(n.t.Context(), "tcp", n.address)
	Must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	Must(n.t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	_, err = io.WriteString(conn, text)
	Must(n.t, err)
	return conn
}

func request(query, body string) string {
	return fmt.Sprintf("POST /?%s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", query, len(body), body)
}

// stay makes a call that keeps its memory.
func (n *node) stay(query, body string) net.Conn {
	conn := n.dial(request("stay&"+query, body))
	select {
	case <-n.staying:
	case <-time.After(30 * time.Second):
		n.t.Fatalf("%s got no room", query)
	}
	return conn
}

func statusOn(t *testing.T, conn net.Conn) int {
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	Must(t, err)
	Must(t, reply.Body.Close())
	return reply.StatusCode
}

func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := io.Copy(io.Discard, conn)
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		t.Error("the connection is still open")
	}
}

var (
	large     = strings.Repeat("x", 1<<20)
	impatient = capacity.Limits{MaxWait: time.Millisecond}
)

func TestLargeCallsHaveSharesAndHoldUpNoOthers(t *testing.T) {
	n := serve(t, impatient)
	n.stay("agent=a", large)
	n.stay("agent=a", large)
	refused := n.post("agent=a", large).Want(429, "large calls of agents", "42 MiB")
	Equal(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
	n.post("agent=a&load=1", "").Want(429)
	Equal(t, "without a length", statusOn(t, n.dial("POST /?agent=a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"+
		"10000\r\n"+large[:1<<16]+"\r\n0\r\n\r\n")), 429)
	n.stay("agent=b&load=100", "")
	n.stay("agent=c&load=8", "")
	n.post("agent=d", large).Want(503, "126 MiB")
	for _, small := range []string{"agent=a", "agent=d", ""} {
		n.post(small, large[:16<<10]).Want(200)
	}
	n.post("person=p", large).Want(200)

	n.stay("person=p&load=8", "")
	n.stay("person=q&load=8", "")
	n.stay("", large)
	n.post("person=r", large).Want(503, "people")
	n.post("", large).Want(429, "not signed in")
	n.post("person=p", large[:16<<10]).Want(200)
	n.post("", large[:16<<10]).Want(200)

	close(n.leave)
	Eventually(t, "the room is given back", func() bool { return n.post("agent=a&load=100", "").Status == 200 })
}

func TestABurstWaitsItsTurnEvenIfEachCallGrows(t *testing.T) {
	n := serve(t, capacity.Limits{})
	var burst []net.Conn
	for range 100 {
		burst = append(burst, n.dial(request("agent=a&load=3&load=8", "")))
	}
	for _, conn := range burst {
		Equal(t, "status", statusOn(t, conn), 200)
	}
}

func TestOneCallAtATimeMayOverdraw(t *testing.T) {
	n := serve(t, impatient)
	n.stay("agent=a&load=5", "")
	n.stay("agent=a&load=1&load=8", "")
	n.post("agent=a&load=1&load=8", "").Want(429)
	n.post("agent=a&load=1", "").Want(200)
}

func TestACallThatWaitsHoldsNoRoom(t *testing.T) {
	n := serve(t, impatient)
	for range 5 {
		n.stay("agent=a&load=8&wait", "")
	}
	n.post("agent=a", large).Want(200)
}

func TestOpenCallsAreLimitedAndNobodyIsKeptOut(t *testing.T) {
	n := serve(t, capacity.Limits{AgentCalls: 11})
	var admitted []net.Conn
	for range 11 {
		admitted = append(admitted, n.stay("agent=a", ""))
	}
	n.post("agent=a", "").Want(429, "11 calls")
	n.stay("agent=b", "")
	n.stay("agent=b", "")
	n.post("agent=c", "").Want(503, "12 calls")

	oldest := n.dial("")
	for range 800 {
		n.dial("")
	}
	wantClosed(t, oldest)
	Equal(t, "a person's call", statusOn(t, n.dial(request("person=p", ""))), 200)
	close(n.leave)
	for _, conn := range admitted {
		Equal(t, "an admitted call", statusOn(t, conn), 200)
	}
}

func TestAKeyThatWorkedDoesNotWaitBehindWrongOnes(t *testing.T) {
	n := serve(t, impatient)
	n.post("key=right", "").Want(200)
	n.post("key=wrong", "").Want(200)
	n.stay("key=wrong", "")
	n.stay("key=wrong", "")
	n.post("key=wrong", "").Want(429, "credentials")
	n.post("key=right", "").Want(200)
}

func TestUnfinishedHeadsAreBoundedInBytes(t *testing.T) {
	n := serve(t, capacity.Limits{})
	head, light := "GET / HTTP/1.1\r\n"+strings.Repeat("a:\r\n", 4000), n.dial("")
	closed := make(chan struct{}, 40)
	for range cap(closed) {
		conn := n.dial(head)
		go func() {
			wantClosed(t, conn)
			closed <- struct{}{}
		}()
	}
	// 32 of them fit.
	for range cap(closed) - 32 {
		<-closed
	}
	_, err := io.WriteString(light, request("", ""))
	Must(t, err)
	Equal(t, "an older, light connection", statusOn(t, light), 200)
}

func TestThoseWhoStallAreCutOff(t *testing.T) {
	n := serve(t, capacity.Limits{Stall: 50 * time.Millisecond})
	whole := request("agent=a", large)
	Equal(t, "a body that stops", statusOn(t, n.dial(whole[:1000])), 400)
	n.dial(request("agent=a&endless", ""))
	if timeout, ok := errors.AsType[net.Error](<-n.ended); !ok || !timeout.Timeout() {
		t.Errorf("writing an unread reply ended with %v", timeout)
	}
}

func TestAPoolRefusesPastItsQueueAndDropsWhatIsAbandoned(t *testing.T) {
	pool := &capacity.Pool{What: "turns", Total: 2, Share: 1, Queue: 1, MaxWait: time.Hour}
	Must(t, pool.Acquire(t.Context(), "a", 1))
	ctx, hangUp := context.WithCancel(t.Context())
	results := make(chan error)
	for range 2 {
		go func() { results <- pool.Acquire(ctx, "a", 1) }()
	}
	Equal(t, "one is past the queue", fault.Is(<-results, fault.RateLimited), true)
	Must(t, pool.Acquire(t.Context(), "b", 1))
	hangUp()
	Equal(t, "the other", <-results, context.Canceled)
	pool.Release("a", 1)
	Must(t, pool.Acquire(t.Context(), "a", 1))
}

func TestCallersCannotFloodTheLog(t *testing.T) {
	var text bytes.Buffer
	now := time.Now()
	log := capacity.LimitLog(slog.New(slog.NewTextHandler(&text, nil)), func() time.Time { return now })
	for range 1000 {
		log.With("door", "api").Error("request failed")
	}
	now = now.Add(time.Second)
	log.Error("request failed")
	Equal(t, "lines", strings.Count(text.String(), "\n"), 201)
	Contains(t, text.String(), "lines_dropped=800")
}
