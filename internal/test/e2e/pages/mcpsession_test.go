package pages_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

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
