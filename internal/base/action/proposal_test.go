package action_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func proposal(parameters string) string {
	return `{"action":"a.b","idempotency_key":"k","parameters":` + parameters + `}`
}

func TestParametersAreFrozenWithSortedKeysAndEveryDigit(t *testing.T) {
	p, err := action.ParseProposal([]byte("\ufeff" + proposal(`{"z": 9007199254740993, "a": [1.10, 1e2]}`)))
	if want := `{"a":[1.10,1e2],"z":9007199254740993}`; err != nil || string(p.Parameters) != want {
		t.Errorf("got %s, %v", p.Parameters, err)
	}
}

func TestABadProposalIsToldWhy(t *testing.T) {
	for body, want := range map[string]string{
		"":                              "empty",
		"[]":                            "JSON object",
		`{"action":"a"}`:                "idempotency_key",
		`{"action":1}`:                  "must be a string",
		`{"approved":true}`:             `unknown field "approved"`,
		proposal(`{"a":1,"\u0061":2}`):  "twice",
		proposal(`[]`):                  "JSON object",
		proposal(`{"a":1e99999}`):       "too long or too large",
		proposal(`{}`) + proposal(`{}`): "not valid JSON",
		proposal(strings.Repeat(`{"a":`, 70) + "1" + strings.Repeat("}", 70)): "nested deeper",
	} {
		_, err := action.ParseProposal([]byte(body))
		wantError(t, body, err, want)
	}
}

func FuzzParseProposal(f *testing.F) {
	f.Add([]byte(proposal(`{"b":[1.0,null,"\u00e9"],"a":{}}`)))
	f.Add([]byte(`{"action":"a","idempotency_key":"k","parameters":{},"context":{"x":-0},"agent_id":"s"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		p, err := action.ParseProposal(body)
		if err != nil {
			return
		}
		written, err := json.Marshal(p)
		if err != nil {
			t.Fatal(err)
		}
		again, err := action.ParseProposal(written)
		if err != nil || !bytes.Equal(again.Parameters, p.Parameters) || !bytes.Equal(again.Context, p.Context) {
			t.Fatalf("%s changed to %+v, %v", written, again, err)
		}
	})
}
