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
	"github.com/go-json-experiment/json"
)

// services is what the connectors call: a shop over HTTP and a mailbox over SMTP, both on loopback.
type services struct {
	shopURL, mailURL, credential string
	stop                         func()

	mu       sync.Mutex
	requests []received
	orders   map[string]*order
}

// received is one request or message that reached the shop or the mailbox.
type received struct {
	// Key holds the action's trace_id.
	Key, What, Body string
}

func startServices(ctx context.Context) (*services, error) {
	var config net.ListenConfig
	shopPort, err := config.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	mailPort, err := config.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, shopPort.Close())
	}
	w := &services{shopURL: "http://" + shopPort.Addr().String(), mailURL: "smtp://" + mailPort.Addr().String(), credential: "Bearer " + rand.Text()}
	w.orders = sampleOrders()
	shop := &http.Server{Handler: w, ReadHeaderTimeout: 10 * time.Second}
	mailbox := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &mailSession{services: w}, nil }))
	go func() { _ = shop.Serve(shopPort) }()
	go func() { _ = mailbox.Serve(mailPort) }()
	w.stop = func() { _, _ = shop.Close(), mailbox.Close() }
	return w, nil
}

// lookupEnv is the server's whole environment, so that nothing of the real one changes the demo.
func (w *services) lookupEnv(name string) (string, bool) {
	value, set := map[string]string{"SHOP_AUTHORIZATION": w.credential}[name]
	return value, set
}

func (w *services) note(a received) (count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests = append(w.requests, a)
	return len(w.requests)
}

// seen returns what has arrived for an action, or for all if traceID is empty.
func (w *services) seen(traceID string) []received {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.requests), func(a received) bool { return !strings.Contains(a.Key, traceID) })
}

// ServeHTTP is the shop. Three of its carriers each fail in their own way.
func (w *services) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != w.credential {
		http.Error(out, "only Countersign has the shop's credential", http.StatusUnauthorized)
		return
	}
	body, _ := io.ReadAll(r.Body)
	count := w.note(received{r.Header.Get("Idempotency-Key"), "The shop got " + r.Method + " " + r.URL.Path, string(body)})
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
	services *services
	to       []string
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
	s.services.note(received{message.Header.Get("Message-Id"), "The mailbox got “" + subject + "” for " + strings.Join(s.to, ", "), string(body)})
	return err
}

// order is one of the shop's records. Its amounts are in cents.
type order struct {
	customer, status, address string
	items                     []string
	paid, refunded            int64
}

func sampleOrders() map[string]*order {
	return map[string]*order{
		"A-1001": {customer: "Ann Okafor", status: "delivered", address: "12 Alder Row, Portland", items: []string{"Trail jacket"}, paid: 18900},
		"A-1002": {customer: "Bo Lindqvist", status: "packed", address: "3 Quay Street, Duluth", items: []string{"Wool socks", "Camp stove"}, paid: 7450},
	}
}

// serveOrder reads, readdresses or refunds an order, so that the next lookup finds what an approved action did.
func (w *services) serveOrder(out http.ResponseWriter, method, id string, body []byte) {
	var change struct {
		OrderID string `json:"order_id"`
		Address string `json:"address"`
		Amount  int64  `json:"amount"`
	}
	if method != http.MethodGet && json.Unmarshal(body, &change) != nil {
		http.Error(out, "the shop cannot read that", http.StatusBadRequest)
		return
	}
	if id == "" {
		id = change.OrderID
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.orders[id]
	switch {
	case o == nil:
		http.Error(out, "there is no such order", http.StatusNotFound)
		return
	case method == http.MethodPut:
		o.address = change.Address
	case method == http.MethodPost:
		o.refunded += change.Amount
	}
	dollars := func(cents int64) string { return fmt.Sprintf("$%d.%02d", cents/100, cents%100) }
	_ = json.MarshalWrite(out, map[string]any{
		"id": id, "customer": o.customer, "items": o.items, "status": o.status, "address": o.address,
		"paid": dollars(o.paid), "refunded": dollars(o.refunded), "refundable_cents": o.paid - o.refunded,
	}, json.Deterministic(true))
}
