package pages_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestACardShowsBeforeAndAfter(t *testing.T) {
	t.Parallel()
	w := Start(t, widerFile(t))
	agent, owner := w.Owner.Delegate("support"), visitorOf(w, w.Owner)
	w.Shop.Next("/orders/A-7", Respond(http.StatusOK, `{"status":"packed","gift":false,"pin":"731904","customer":{"id":"C-1"},
		"shipping":{"address":"3 Quay Street","city":"Duluth"},"billing":{"city":"Portland"}}`))
	id := agent.Propose("orders.update", `{"id":"A-7","status":"packed","gift":true,"pin":"550218","address":"18 Harbour Lane","city":"Ely"}`).TraceID
	page := owner.get("/inbox/" + id).body
	_, rest, _ := strings.Cut(page, "Before and after")
	changes, record, _ := strings.Cut(rest, "The record as it stands")
	Contains(t, changes, "shipping.address", "<del><bdi>3 Quay Street", "<ins><bdi>18 Harbour Lane", "<del><code>false", "<ins><code>true", "<bdi>pin<")
	Lacks(t, changes, "status", "city", "customer.id")
	Contains(t, record, "billing.city", "Portland", "packed")
	Lacks(t, page, "731904", "550218")

	story := owner.get("/activity/" + lastLookup(w)).want(http.StatusOK).body
	Contains(t, story, "Countersign made this read itself", "Countersign’s own lookup", "What it found", "<bdi>3 Quay Street")
	Lacks(t, story, `href="/delegations/"`, "Proposed", "Explain the verdict")
	Contains(t, owner.get("/policy/explain?trace_id="+lastLookup(w)).body, "No layer judges such a read")
}

func TestACardSaysWhatBecameOfItsMCPSession(t *testing.T) {
	t.Parallel()
	git := sdk.NewServer(&sdk.Implementation{Name: "git", Version: "1"}, nil)
	sdk.AddTool(git, &sdk.Tool{Name: "cd"}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		return &sdk.CallToolResult{}, nil, nil
	})
	service := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return git }, nil))
	t.Cleanup(service.Close)
	file := Edit(t, File, "connectors:\n", "connectors:\n  git: {type: mcp, url: '"+service.URL+"'}\n", "\nactions:\n", `
actions:
  git.cd: {connector: git, operation: cd, risk: write}
  git.push: {connector: git, operation: push, risk: write, floor: [publish]}
`)
	w := Start(t, file)
	agent := w.Owner.Delegate("trusted")
	id := agent.Expect(action.Held, "floor.publish", "git.push", `{}`).TraceID
	page := func() string { return visitorOf(w, w.Owner).get("/activity/" + id).want(http.StatusOK).body }
	Lacks(t, page(), "MCP server")
	agent.Await(agent.Propose("git.cd", `{}`).TraceID, action.Succeeded)
	Contains(t, page(), "has called this MCP server again")
	w.Restart(file)
	Contains(t, page(), "was lost (Countersign stopped)")
}
