package stripeconn

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

// object is what is read of a charge or a payment intent.
type object struct {
	Currency       string  `json:"currency"`
	Status         string  `json:"status"`
	Description    string  `json:"description"`
	Amount         int64   `json:"amount"`
	AmountCaptured int64   `json:"amount_captured"`
	AmountRefunded int64   `json:"amount_refunded"`
	LatestCharge   *object `json:"latest_charge"`
}

// refunds says how much of the captured money has gone back, and how much still can.
func (o *object) refunds() (refunded, refundable int64) {
	charge := cmp.Or(o.LatestCharge, o)
	if charge.AmountCaptured == 0 || charge.Status == "pending" || charge.Status == "failed" {
		return 0, 0
	}
	refunded = charge.AmountRefunded
	// Before 2025-03-31, API versions count the rest of a partial capture as refunded once it is released. It is not
	// released while more can be captured, and cannot be part of a sum smaller than itself.
	if rest := charge.Amount - charge.AmountCaptured; rest > 0 && rest <= refunded && o.Status != "requires_capture" {
		refunded -= rest
	}
	return refunded, max(charge.AmountCaptured-refunded, 0)
}

// payment gives the same few fields for either kind of id. Stripe's whole object holds a client secret.
func (s stripe) payment(ctx context.Context, call connector.Call, p parameters) connector.Answer {
	path, query := "/v1/charges/", url.Values{}
	if p.field() == "payment_intent" {
		path, query = "/v1/payment_intents/", url.Values{"expand[]": {"latest_charge"}}
	}
	answer := s.send(ctx, call, http.MethodGet, path+url.PathEscape(p.Payment), query)
	if answer.Outcome != connector.Done {
		return answer
	}
	var read object
	if json.Unmarshal(answer.Result, &read) != nil || read.Currency == "" {
		return connector.Answer{Outcome: connector.Unknown, Message: "Stripe's reply is not a payment"}
	}
	refunded, refundable := read.refunds()
	result, err := json.Marshal(struct {
		ID          string `json:"id"`
		Status      string `json:"status"`
		Description string `json:"description"`
		Currency    string `json:"currency"`
		Amount      int64  `json:"amount"`
		Refunded    int64  `json:"refunded"`
		Refundable  int64  `json:"refundable"`
	}{p.Payment, read.Status, read.Description, read.Currency, read.Amount, refunded, refundable})
	if err != nil {
		return connector.Refuse(err)
	}
	return connector.Answer{Outcome: connector.Done, Result: result}
}
