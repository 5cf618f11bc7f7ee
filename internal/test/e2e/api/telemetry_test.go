package api_test

import (
	"encoding/hex"
	"strings"
	"testing"
	"time"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTelemetryNamesTheActionAndNoPayload(t *testing.T) {
	t.Parallel()
	w, collector := New(t), NewShop(t)
	w.Env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.URL
	w.Start(File)
	agent := w.Owner.Delegate("support")
	w.Shop.Next("/notes", Respond(400, "private"))
	id := agent.Propose("notes.create", `{"text":"private"}`).TraceID
	agent.Propose("payments.refund", `{"order_id":"private","amount":1}`)
	w.Clock.Advance(time.Hour)
	metrics := w.Client("").Get("/metrics").Want(200,
		`countersign_verdicts_total{decision="hold",enforced="hold",layer="floor"} 1`,
		`countersign_verdicts_total{decision="permit",enforced="permit",layer="policy"} 1`,
		`countersign_verdict_seconds_count 3`, `countersign_connector_seconds_count{answer="refused",type="http"} 1`,
		"countersign_open_requests 1", "countersign_oldest_request_seconds 360", "countersign_queued_actions 0", "countersign_dead_letter_actions 1").Body
	w.Stop()

	var spans string
	for _, call := range collector.Calls("/v1/traces") {
		spans += call.Body
	}
	rawID, err := hex.DecodeString(id)
	Must(t, err)
	Equal(t, "spans in the action's trace", strings.Count(spans, string(rawID)), 3)
	Contains(t, spans, "propose", "execute", "outcome")
	Contains(t, w.Log.String(), "msg=verdict trace_id="+id, "trace_id="+id+" state=failed")
	Lacks(t, spans+metrics+w.Log.String(), "private")
	Lacks(t, metrics, "acme")
}
