package connector_test

import (
	"context"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

type service struct {
	*httptest.Server
	transport             *connector.Transport
	requests, connections atomic.Int64
}

// overBoth runs a test against a plain server and a TLS one. /drop takes the request and hangs up; /hang never answers.
func overBoth(t *testing.T, test func(*testing.T, *service)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			s := &service{}
			s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				s.requests.Add(1)
				switch r.URL.Path {
				case "/drop":
					panic(http.ErrAbortHandler)
				case "/hang":
					<-r.Context().Done()
				case "/moved":
					http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
				}
			}))
			s.Config.ErrorLog = log.New(io.Discard, "", 0)
			s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				if state == http.StateNew {
					s.connections.Add(1)
				}
			}
			roots := x509.NewCertPool()
			if scheme == "https" {
				s.StartTLS()
				roots.AddCert(s.Certificate())
			} else {
				s.Start()
			}
			defer s.Close()
			s.transport = connector.NewTransport(roots)
			defer s.transport.Close()
			test(t, s)
		})
	}
}

func (s *service) request(ctx context.Context, t *testing.T, method, path string) *http.Request {
	t.Helper()
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("{}")
	}
	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, body)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Idempotency-Key", "trace-1")
	return request
}

func (s *service) expect(t *testing.T, method, path string, want connector.Outcome) {
	t.Helper()
	if got := s.transport.Send(s.request(t.Context(), t, method, path), connector.Call{}); got.Outcome != want {
		t.Fatalf("%s %s: got %+v, want outcome %d", method, path, got, want)
	}
}

func TestALostReplyOnAReusedConnectionIsNotResent(t *testing.T) {
	overBoth(t, func(t *testing.T, s *service) {
		for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
			s.requests.Store(0)
			s.connections.Store(0)
			s.expect(t, method, "/", connector.Done)
			s.expect(t, method, "/drop", connector.Unknown)
			if requests, connections := s.requests.Load(), s.connections.Load(); requests != 2 || connections != 1 {
				t.Errorf("%s: %d requests over %d connections, want 2 over 1", method, requests, connections)
			}
		}
	})
}

func TestAnIdleConnectionThatTheServerClosedIsNeverUnknown(t *testing.T) {
	overBoth(t, func(t *testing.T, s *service) {
		var done int64
		for range 100 {
			switch got := s.transport.Send(s.request(t.Context(), t, http.MethodPost, "/"), connector.Call{}); got.Outcome {
			case connector.Done:
				done++
			case connector.NotDone:
			default:
				t.Fatalf("got %+v", got)
			}
			s.CloseClientConnections()
		}
		if done < 50 || s.requests.Load() != done {
			t.Errorf("%d tries were done, and the server saw %d", done, s.requests.Load())
		}
	})
}

func TestNothingSentIsNotDone(t *testing.T) {
	overBoth(t, func(t *testing.T, s *service) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if got := s.transport.Send(s.request(ended, t, http.MethodPost, "/"), connector.Call{}); got.Outcome != connector.NotDone {
			t.Errorf("with no time left: %+v", got)
		}
		if s.TLS != nil {
			got := connector.NewTransport(x509.NewCertPool()).Send(s.request(t.Context(), t, http.MethodPost, "/"), connector.Call{})
			if got.Outcome != connector.NotDone || !strings.Contains(got.Message, "certificate") {
				t.Errorf("with an unknown authority: %+v", got)
			}
		}
		s.Close()
		response, err := (&http.Client{Transport: s.transport}).Do(s.request(t.Context(), t, http.MethodPost, "/?key=s3cret"))
		if err == nil {
			_ = response.Body.Close()
			t.Fatal("a closed server answered")
		}
		if got := connector.AnswerError(err); got.Outcome != connector.NotDone || strings.Contains(got.Message, "s3cret") {
			t.Errorf("with the server down: %+v", got)
		}
		if s.requests.Load() != 0 {
			t.Error("a request arrived")
		}
	})
}

func TestATimeOutAfterSendingIsUnknown(t *testing.T) {
	overBoth(t, func(t *testing.T, s *service) {
		s.expect(t, http.MethodGet, "/", connector.Done)
		ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
		defer cancel()
		if got := s.transport.Send(s.request(ctx, t, http.MethodPost, "/hang"), connector.Call{}); got.Outcome != connector.Unknown || !strings.Contains(got.Message, "timeout") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	overBoth(t, func(t *testing.T, s *service) {
		s.expect(t, http.MethodPost, "/moved", connector.Refused)
		if got := s.requests.Load(); got != 1 {
			t.Errorf("%d requests arrived", got)
		}
	})
}

func TestLoopbackBypassesTheProxy(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the proxy was asked") }))
	defer proxy.Close()
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		t.Setenv(name, value)
	}
	overBoth(t, func(t *testing.T, s *service) { s.expect(t, http.MethodGet, "/", connector.Done) })
}
