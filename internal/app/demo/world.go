package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/mail"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/emersion/go-smtp"
)

// world is what stands behind the connectors: a shop over HTTP and a mailbox over SMTP, both on loopback.
type world struct {
	shopURL, mailURL, credential string
	stop                         func()

	mu       sync.Mutex
	arrivals []arrival
	orders   map[string]*order
}

// arrival is one request or message that reached the world.
type arrival struct {
	// Key holds the action's trace_id.
	Key, What, Body string
}

func startWorld(ctx context.Context) (*world, error) {
	var config net.ListenConfig
	shopPort, err := config.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	mailPort, err := config.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, shopPort.Close())
	}
	w := &world{shopURL: "http://" + shopPort.Addr().String(), mailURL: "smtp://" + mailPort.Addr().String(), credential: "Bearer " + rand.Text()}
	w.orders = sampleOrders()
	shop := &http.Server{Handler: w, ReadHeaderTimeout: 10 * time.Second}
	mailbox := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &mailSession{world: w}, nil }))
	go func() { _ = shop.Serve(shopPort) }()
	go func() { _ = mailbox.Serve(mailPort) }()
	w.stop = func() { _, _ = shop.Close(), mailbox.Close() }
	return w, nil
}

// lookupEnv is the server's whole environment, so that nothing of the real one changes the demo.
func (w *world) lookupEnv(name string) (string, bool) {
	value, set := map[string]string{"SHOP_AUTHORIZATION": w.credential}[name]
	return value, set
}

func (w *world) note(a arrival) (count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.arrivals = append(w.arrivals, a)
	return len(w.arrivals)
}

// seen returns what has arrived for an action, or for all if traceID is empty.
func (w *world) seen(traceID string) []arrival {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.arrivals), func(a arrival) bool { return !strings.Contains(a.Key, traceID) })
}

// ServeHTTP is the shop. Three of its carriers each fail in their own way.
func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != w.credential {
		http.Error(out, "only Countersign has the shop's credential", http.StatusUnauthorized)
		return
	}
	body, _ := io.ReadAll(r.Body)
	count := w.note(arrival{r.Header.Get("Idempotency-Key"), "The shop got " + r.Method + " " + r.URL.Path, string(body)})
	switch id, isOrder := strings.CutPrefix(r.URL.Path, "/orders/"); {
	case isOrder:
		w.serveOrder(out, r.Method, id, body)
	case r.URL.Path == "/refunds":
		w.serveOrder(out, r.Method, "", body)
	case r.URL.Path == "/carriers/Snail Post":
		out.Header().Set("Retry-After", "0")
		http.Error(out, "the carrier is down for maintenance", http.StatusServiceUnavailable)
	case r.URL.Path == "/carriers/Picky Parcels":
		http.Error(out, "the carrier does not deliver to that postcode", http.StatusUnprocessableEntity)
	case r.URL.Path == "/carriers/Ghost Freight":
		panic(http.ErrAbortHandler)
	default:
		_, _ = fmt.Fprintf(out, `{"id":"%d"}`, count)
	}
}

type mailSession struct {
	world *world
	to    []string
}

func (s *mailSession) Reset()                               { s.to = nil }
func (s *mailSession) Logout() error                        { return nil }
func (s *mailSession) Mail(string, *smtp.MailOptions) error { return nil }

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = append(s.to, to)
	return nil
}

func (s *mailSession) Data(r io.Reader) error {
	message, err := mail.ReadMessage(r)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(quotedprintable.NewReader(message.Body))
	if err != nil {
		return err
	}
	subject, err := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
	s.world.note(arrival{message.Header.Get("Message-Id"), "The mailbox got “" + subject + "” for " + strings.Join(s.to, ", "), string(body)})
	return err
}
