package mcpserver

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func FuzzAMessageIsRefusedOrKeepsAllButItsArguments(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":1.0,"s":"\u00e9"},` +
		`"_meta":{"countersign/idempotency_key":"k","io.modelcontextprotocol/clientCapabilities":{"extensions":{"a":{}}}}}}`))
	f.Add([]byte(`{"method":"notifications/cancelled","params":{"requestId":"a"}}`))
	f.Add([]byte(`{"id":1,"id":2,"method":"tools/call","params":null}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		m, invalid := parseMessage(body)
		if invalid != nil {
			return
		}
		given := m.Params
		rest, err := m.takeArguments(body)
		again, invalid := parseMessage(rest)
		if err != nil || invalid != nil || again.Method != m.Method || again.ID.Kind() != m.ID.Kind() {
			t.Fatalf("the SDK would get %q: %v, %v", rest, err, invalid)
		}
		if m.arguments == nil {
			return
		}
		var params object
		if err := json.Unmarshal(again.Params, &params); err != nil || params["arguments"] != nil {
			t.Fatalf("the SDK would get %q: %v", rest, err)
		}
		params["arguments"] = m.arguments
		whole, _ := json.Marshal(params)
		frozen := func(value jsontext.Value) []byte {
			text, _ := action.Freeze(value)
			return text
		}
		if !bytes.Equal(frozen(whole), frozen(given)) {
			t.Errorf("%s became %s", given, whole)
		}
	})
}
