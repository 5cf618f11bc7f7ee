package stripeconn

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/dispatch/internal/connector"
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
	charge := &read
	if read.LatestCharge != nil {
		charge = read.LatestCharge
	}
	// A charge that is not captured yet can be released in full.
	captured := cmp.Or(charge.AmountCaptured, charge.Amount)
	result, err := json.Marshal(struct {
		ID          string `json:"id"`
		Status      string `json:"status"`
		Description string `json:"description"`
		Currency    string `json:"currency"`
		Amount      int64  `json:"amount"`
		Refunded    int64  `json:"refunded"`
		Refundable  int64  `json:"refundable"`
	}{p.Payment, read.Status, read.Description, read.Currency, read.Amount, charge.AmountRefunded, max(captured-charge.AmountRefunded, 0)})
	if err != nil {
		return connector.Refuse(err)
	}
	return connector.Answer{Outcome: connector.Done, Result: result}
}
