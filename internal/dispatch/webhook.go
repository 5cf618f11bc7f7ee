package dispatch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/countersign-gate/countersign/internal/dispatch/internal/connector"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// shortestWebhookSecret is 24 bytes in base64, the least that Standard Webhooks allows.
const shortestWebhookSecret = 32

func (d *Dispatcher) signer(hook *workspace.Webhook) (*standardwebhooks.Webhook, error) {
	secret, err := d.connectors.secrets.Read(hook.Secret.Env, hook.Secret.File)
	if err != nil {
		return nil, fmt.Errorf("webhook %s: %w", hook.URL, err)
	}
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil || len(secret) < shortestWebhookSecret {
		return nil, errors.New("webhook " + hook.URL + `: its secret is not whsec_ and 24 or more bytes in base64: make one with echo "whsec_$(openssl rand -base64 32)"`)
	}
	return signer, nil
}

// sendWebhook signs each try afresh, under the same id.
func (d *Dispatcher) sendWebhook(ctx context.Context, view *store.Reader, current store.Policy, url string, notice store.Notice) (delivery, error) {
	hook := current.Webhook(url)
	if gone, err := view.Gone(url, current.Version); err != nil || gone || hook == nil {
		return delivery{}, err
	}
	signer, err := d.signer(hook)
	if err != nil {
		d.log.Error("cannot sign a webhook", "workspace", view.Workspace, "error", err)
		return delivery{failed: true}, nil
	}
	body, err := json.Marshal(struct {
		Type      workspace.Event `json:"type"`
		Timestamp time.Time       `json:"timestamp"`
		Data      store.News      `json:"data"`
	}{notice.Event, notice.At, notice.News})
	if err != nil {
		return delivery{}, err
	}
	id := "msg_" + notice.ID
	signature, err := signer.Sign(id, view.Now, body)
	if err != nil {
		return delivery{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return delivery{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(view.Now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	response, err := d.webhooks.RoundTrip(request)
	if err != nil {
		return delivery{Answer: connector.AnswerError(err), failed: true}, nil
	}
	defer func() { _ = response.Body.Close() }()
	answer, gone := connector.AnswerResponse(response, connector.Call{}), response.StatusCode == http.StatusGone
	return delivery{Answer: answer, failed: answer.Outcome != connector.Done, final: gone, gone: gone}, nil
}
