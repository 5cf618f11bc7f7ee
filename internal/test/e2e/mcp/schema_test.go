package mcp_test

import (
	"context"
	"os/exec"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// awkwardFile has the schemas that clients refuse as they are written.
func awkwardFile(t testing.TB) string {
	return Edit(t, File, "\nactions:\n", `
actions:
  odd.names: {connector: shop, operation: POST /odd, risk: write, schema: {
    required: ["page[size]"], additionalProperties: false, properties: {"page[size]": {type: integer}, page_size: true, $top: true, never: false}}}
  odd.either: {connector: shop, operation: POST /odd, risk: write, schema: {oneOf: [{required: [a]}, {required: [b]}]}}
  odd.header: {connector: shop, operation: POST /odd, risk: write, schema: {properties: {a: {type: object, x-mcp-header: a b}}}}
  odd.circle: {connector: shop, operation: POST /odd, risk: write, schema: {properties: {a: true}, anyOf: [{required: [a]}, {$ref: "#"}]}}
`)
}

const (
	pageSize = "page_size_2ee4"
	top      = "top_81bf"
)

func TestParametersAreListedUnderUsableNamesAndSentUnderTheirOwn(t *testing.T) {
	inBothGenerations(t, func(t *testing.T, version string) {
		w := start(t, long, awkwardFile(t))
		c := client{Agent: w.Owner.Delegate("trusted"), version: version}
		_, tools := c.tools()
		Contains(t, string(tools["odd_names"].Schema), `"required":["`+pageSize+`"]`, `"`+top+`":{"description":"Its real name is \"$top\"."}`)

		c.call("odd_names", `{"`+pageSize+`":9007199254740993,"page_size":2,"`+top+`":3}`)
		c.call("odd_names", `{"page[size]":4}`)
		Contains(t, c.call("odd_names", `{"page[size]":5,"`+pageSize+`":6}`).raw, `"isError":true`, "the same parameter")
		Contains(t, c.call("odd_names", `{"`+pageSize+`":"many"}`).raw, "Denied", "page[size]")
		Contains(t, c.call("odd_names", `[]`).raw, "a JSON object is needed")
		Contains(t, c.call("odd_either", `{"a":1,"b":2}`).raw, "Denied", "invalid.")
		calls := w.Shop.Calls("/odd")
		Equal(t, "calls", len(calls), 2)
		Equal(t, "by alias", calls[0].Body, `{"$top":3,"page[size]":9007199254740993,"page_size":2}`)
		Equal(t, "by real name", calls[1].Body, `{"page[size]":4}`)
	})
}

func TestBothTypeScriptSDKsTakeEveryToolAndSeeTheNote(t *testing.T) {
	t.Parallel()
	node, _ := nodePeers(t)
	w := start(t, brief, awkwardFile(t))
	c := client{Agent: w.Owner.Delegate("trusted"), version: legacy}
	names, _ := c.tools()
	id := approvedWithANote(w, c, "payments_refund", refund).Meta.TraceID

	ctx, cancel := context.WithTimeout(t.Context(), long)
	defer cancel()
	cmd := exec.CommandContext(ctx, node, append([]string{"testdata/sdks.js", id}, names...)...)
	cmd.Env = commandEnv(w, c.Token)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	Equal(t, "clients", string(output), "1.32\nlegacy\nauto\n")
}
