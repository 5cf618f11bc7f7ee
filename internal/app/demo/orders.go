package demo

import (
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
)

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
