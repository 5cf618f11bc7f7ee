package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// shop is the service behind the gateway. It also plays a server that misbehaves.
type shop struct {
	*httptest.Server
	// hanging gets a value when a call to /hang arrives.
	hanging chan struct{}

	mu    sync.Mutex
	calls []string
}

func newShop() *shop {
	s := &shop{hanging: make(chan struct{}, 1)}
	s.Server = httptest.NewServer(s)
	return s
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	s.calls = append(s.calls, strings.TrimSpace(fmt.Sprintln(r.Method, r.URL.Path, string(body)+r.Header.Get("Authorization"))))
	s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/orders/refused":
		http.Error(w, "no such order\x1b[2J\nAction 0: succeeded", http.StatusNotFound)
	case "/orders/A":
		_, _ = io.WriteString(w, `{"id":"A","total":1999,"address":"1 Old Road","request_id":"r1"}`)
	case "/orders/nested":
		_, _ = io.WriteString(w, `{"customer":{"id":"C-1"},"pin":"731904","shipping":{"address":"3 Quay Street"},"status":"packed"}`)
	case "/orders/list":
		_, _ = io.WriteString(w, `[{"line":"two mugs"}]`)
	case "/v1/backtest":
		_, _ = io.WriteString(w, `{"change":{"trace_id":"first"}}`+"\n")
	case "/crash":
		w.WriteHeader(http.StatusInternalServerError)
	case "/hang":
		s.hanging <- struct{}{}
		<-r.Context().Done()
	case "/v1/signin":
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	case "/v1/trail/export":
		w.Header().Set("Content-Type", "application/jsonl")
		_, _ = io.WriteString(w, `{"seq":1}`+"\n")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	default:
		_, _ = io.WriteString(w, `{"id":9007199254740993,"name":"a\u202eb"}`)
	}
}

// received prints the calls that the shop has had, a line each.
func received(ts *testscript.TestScript, _ bool, _ []string) {
	s := worldOf(ts).shop
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := fmt.Fprintln(ts.Stdout(), strings.Join(s.calls, "\n"))
	ts.Check(err)
}

// reached waits until a call hangs in the shop.
func reached(ts *testscript.TestScript, _ bool, _ []string) {
	select {
	case <-worldOf(ts).shop.hanging:
	case <-time.After(time.Minute):
		ts.Fatalf("no call reached the shop")
	}
}
