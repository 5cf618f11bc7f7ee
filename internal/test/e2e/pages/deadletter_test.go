package pages_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestOnlyAFailureThatMayHaveRunAsksToAcceptADuplicate(t *testing.T) {
	t.Parallel()
	tools := sdk.NewServer(&sdk.Implementation{Name: "tools"}, nil)
	sdk.AddTool(tools, &sdk.Tool{Name: "push"}, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
		return nil, nil, errors.New("the hook failed")
	})
	service := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil))
	t.Cleanup(service.Close)
	w := Start(t, Edit(t, File, "connectors:\n", "connectors:\n  git: {type: mcp, url: '"+service.URL+"'}\n",
		"\nactions:\n", "\nactions:\n  git.push: {connector: git, operation: push, risk: write}\n"))
	agent, owner := w.Owner.Delegate("trusted"), visitorOf(w, w.Owner)
	const warning, tick = "Some or all of this may have happened", `name="accept_duplicate"`

	w.Shop.Next("/notes", Respond(400, "too short"))
	Equal(t, "a refusal", agent.Propose("notes.create", `{}`).State, action.Failed)
	page := owner.get("/dead-letter").body
	Contains(t, page, "too short")
	Lacks(t, page, warning, tick)

	Equal(t, "a tool's error", agent.Propose("git.push", `{}`).State, action.Failed)
	Contains(t, owner.get("/dead-letter").body, "the hook failed", warning, tick)
}
