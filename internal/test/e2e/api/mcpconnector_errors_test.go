//go:build unix

package api_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestAToolsErrorDoesNotProveThatNothingHappened(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	file := Edit(t, upstreamFile(t, serveUpstream(t, u).key()), "  up.other:",
		"  up.read: {connector: up, operation: tool0, risk: read}\n  up.buy: {connector: up, operation: tool0, risk: spend, cost: {amount: '60', unit: major}}\n  up.other:",
		"scopes: [addresses.verify, orders.get, notes.create]", "scopes: [addresses.verify, orders.get, notes.create, up.*]")
	w := Start(t, file)
	agent := w.Owner.Delegate("buyer")
	const result = `{"isError":true,"content":[{"type":"text","text":"paid, but the receipt failed"}]}`
	read := agent.Propose("up.read", script("result", result))
	Equal(t, "a read", read.Error.Code, action.CodeRefused)

	bought := agent.Propose("up.buy", script("result", result))
	Equal(t, "a write", fmt.Sprint(bought.State, " ", bought.Error.Code, " ", bought.Result), "failed tool_error "+result)
	Contains(t, bought.Explanation, "may have done some or all")
	w.Owner.Get("/v1/dead-letter").Want(200, `"may_have_run":true`)
	w.Owner.Get("/v1/delegations/"+agent.Delegation).Want(200, `"spent":{"amount":"60.00"`)
	for tries := 2; tries <= 3; tries++ {
		w.Owner.Post("/v1/dead-letter/"+bought.TraceID+"/retry", "").Want(409, "accept_duplicate")
		w.Owner.Post("/v1/dead-letter/"+bought.TraceID+"/retry", `{"accept_duplicate":true}`).Want(200)
		Equal(t, "tries", agent.Await(bought.TraceID, action.Failed).Attempts, tries)
	}
	w.Owner.Post("/v1/dead-letter/"+bought.TraceID+"/dismiss", "").Want(200)
	second := agent.Propose("up.buy", `{}`)
	Equal(t, "a second purchase", second.Reason, "budget.hard_stop")
	Lacks(t, w.Owner.Post("/v1/backtest", w.Fill(file)).Want(200, `"summary"`).Body, second.TraceID)
	w.CheckTrail()
}

// answerCalls is an MCP server whose tool calls are answered by the shop's script for /mcp.
func answerCalls(w *World, u *upstream) http.HandlerFunc {
	return func(reply http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if strings.Contains(string(body), "tools/call") {
			r.URL.Path = "/mcp"
			w.Shop.ServeHTTP(reply, r)
			return
		}
		u.ServeHTTP(reply, r)
	}
}

func TestAnMCPServersStatusIsReadLikeAnyOther(t *testing.T) {
	t.Parallel()
	w, u := New(t), &upstream{dir: t.TempDir(), stateless: true}
	agent := w.Start(upstreamFile(t, serveUpstream(t, answerCalls(w, u)).key()+", not_done: [502]")).Owner.Delegate("trusted")
	w.Shop.Next("/mcp", Respond(502, ""), Respond(503, "", "Retry-After", "0"), Respond(503, ""), Respond(303, ""))
	Equal(t, "tries up to a bare 503", callUpstream(agent, action.Unknown, `{}`).Attempts, 3)
	id := callUpstream(agent, action.Unknown, `{}`).TraceID

	w.Shop.Next("/mcp", func(reply http.ResponseWriter, _ *http.Request) {
		u.answer([]byte(w.Shop.Calls("/mcp")[4].Body), func(message string) {
			Respond(200, strings.Replace(message, `"content"`, `"isError":true,"content"`, 1))(reply, nil)
		}, nil)
	})
	w.Owner.Post("/v1/dead-letter/"+id+"/retry", `{"accept_duplicate":true}`).Want(200)
	Contains(t, agent.Await(id, action.Unknown).Error.Message, "an earlier try may have worked; the last one gave an error")
}

// typeScriptServer has a tool that leaves a mark, and then gives output that its schema does not allow, or throws.
const typeScriptServer = `
import { appendFileSync } from "node:fs";
import { McpServer } from "MODULES/@modelcontextprotocol/sdk/dist/esm/server/mcp.js";
import { StdioServerTransport } from "MODULES/@modelcontextprotocol/sdk/dist/esm/server/stdio.js";
import { z } from "MODULES/zod/index.js";
const server = new McpServer({ name: "refunds", version: "1" });
server.registerTool("tool0", { inputSchema: z.object({ do: z.string() }), outputSchema: z.object({ id: z.string() }) }, (asked) => {
  appendFileSync(process.argv[2], "effect\n");
  if (asked.do === "throw") throw new Error("the receipt failed");
  return { content: [], structuredContent: asked.do === "mismatch" ? { id: 7 } : undefined };
});
await server.connect(new StdioServerTransport());
`

func TestOutputThatTheTypeScriptSDKRejectsIsUnknown(t *testing.T) {
	t.Parallel()
	modules, err := filepath.Abs("../../../../node_modules")
	Must(t, err)
	Needs(t, modules+"/@modelcontextprotocol/sdk", "npm ci")
	u := &upstream{dir: t.TempDir()}
	program := filepath.Join(u.dir, "server.mjs")
	Must(t, os.WriteFile(program, []byte(strings.ReplaceAll(typeScriptServer, "MODULES", modules)), 0o600))
	w := Start(t, upstreamFile(t, commandKey([]string{"node", program, filepath.Join(u.dir, "effects")})))
	agent := w.Owner.Delegate("trusted")
	for i, c := range []struct {
		do    string
		state action.State
		says  string
	}{
		{"mismatch", action.Unknown, "Output validation error"},
		{"omit", action.Unknown, "Output validation error"},
		{"throw", action.Failed, "the receipt failed"},
	} {
		status := callUpstream(agent, c.state, `{"do":"`+c.do+`"}`)
		Contains(t, status.Error.Message, c.says)
		w.Owner.Post("/v1/dead-letter/"+status.TraceID+"/retry", "").Want(409, "accept_duplicate")
		Equal(t, "effects", len(u.notes("effects")), i+1)
	}
}
