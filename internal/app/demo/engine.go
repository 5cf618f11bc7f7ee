package demo

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// engine stands in for an Open Policy Agent server on loopback. It speaks OPA's data API, and permits everything, unless
// a proposal's context asks it to fail.
type engine struct {
	// address is set once, so that the engine comes back where the workspace file looks for it.
	address string

	mu     sync.Mutex
	server *http.Server
	port   net.Listener
}

func startEngine(ctx context.Context) (*engine, error) {
	e := &engine{}
	if err := e.listen(ctx, "127.0.0.1:0"); err != nil {
		return nil, err
	}
	e.address = e.port.Addr().String()
	return e, nil
}

func (e *engine) listen(ctx context.Context, address string) error {
	port, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: e, ReadHeaderTimeout: 10 * time.Second}
	// With no connection kept, a closed port is noticed at the very next question.
	server.SetKeepAlivesEnabled(false)
	e.server, e.port = server, port
	go func() { _ = server.Serve(port) }()
	return nil
}

// close shuts the port itself too, since the server knows of it only once it has begun to serve.
func (e *engine) close() { _, _ = e.server.Close(), e.port.Close() }

func (e *engine) stop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.close()
}

// whileDown runs do with the engine's port closed.
func (e *engine) whileDown(ctx context.Context, do func() error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.close()
	err := do()
	return errors.Join(err, e.listen(context.WithoutCancel(ctx), e.address))
}

func (*engine) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	var question struct {
		Input struct {
			Context map[string]any `json:"context"`
		} `json:"input"`
	}
	out.Header().Set("Content-Type", "application/json")
	if json.UnmarshalRead(r.Body, &question) != nil {
		out.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(out, `{"code":"invalid_parameter","message":"the body is not an input document"}`)
		return
	}
	switch question.Input.Context["engine"] {
	case "stall":
		<-r.Context().Done()
	case "fail":
		out.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(out, `{"code":"internal_error","message":"error(s) occurred while evaluating query"}`)
	case "undefined":
		_, _ = io.WriteString(out, `{}`)
	default:
		_, _ = io.WriteString(out, `{"result":{"decision":"permit"}}`)
	}
}
