package testbed

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Shop is an HTTP service that records every request, and answers as it is told to.
type Shop struct {
	URL string

	mu     sync.Mutex
	calls  []Call
	script map[string][]http.HandlerFunc
}

// Call is one request that reached the shop.
type Call struct {
	Method, Path, Query, Body string
	Header                    http.Header
}

// Key returns the call's idempotency key.
func (c Call) Key() string { return strings.Trim(c.Header.Get("Idempotency-Key"), `"`) }

// NewShop starts a shop. Unless told otherwise it answers each request with a new id.
func NewShop(t testing.TB) *Shop {
	shop := &Shop{script: map[string][]http.HandlerFunc{}}
	server := httptest.NewServer(shop)
	t.Cleanup(server.Close)
	shop.URL = server.URL
	return shop
}

func (s *Shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	s.mu.Lock()
	s.calls = append(s.calls, Call{r.Method, r.URL.Path, r.URL.RawQuery, string(body), r.Header})
	answer := Respond(http.StatusOK, fmt.Sprintf(`{"id":"r%d"}`, len(s.calls)))
	if script := s.script[r.URL.Path]; len(script) > 0 {
		answer, s.script[r.URL.Path] = script[0], script[1:]
	}
	s.mu.Unlock()
	answer(w, r)
}

// Next sets the answers to the next requests for a path, one each.
func (s *Shop) Next(path string, answers ...http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script[path] = append(s.script[path], answers...)
}

// Calls returns the requests so far whose path starts with prefix.
func (s *Shop) Calls(prefix string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return !strings.HasPrefix(c.Path, prefix) })
}

// Respond answers with a status and a body. Headers come as name, value, name, value.
func Respond(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// HangUp takes the request and never answers.
func HangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// Stall returns an answer that waits until release is called, or its caller has gone.
func Stall(t testing.TB) (answer http.HandlerFunc, release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-released:
			Respond(http.StatusOK, `{"id":"late"}`)(w, r)
		case <-r.Context().Done():
		}
	}, release
}

// UnusedAddress returns a loopback address on which nothing listens.
func UnusedAddress(t testing.TB) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	Must(t, listener.Close())
	return listener.Addr().String()
}
