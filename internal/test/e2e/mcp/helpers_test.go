package mcp_test

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/app/cli"
	"github.com/countersign-gate/countersign/internal/approve/inbox"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	legacy = "2025-11-25"
	modern = "2026-07-28"

	// A hold outlasts the brief wait, and no test outlasts the long one.
	brief = 300 * time.Millisecond
	long  = time.Minute

	refund = `{"order_id":"A-1","amount":100}`
	// asCommand makes the test binary the countersign command.
	asCommand = "COUNTERSIGN_TEST_COMMAND"
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Main())
	}
	os.Exit(m.Run())
}

func start(t testing.TB, wait time.Duration, file string) *World {
	w := New(t)
	config := w.Config(file)
	config.MCPWait = wait
	w.Node = w.Run(config)
	w.Owner = w.SignIn(OwnerEmail, "acme")
	return w
}

func inBothGenerations(t *testing.T, test func(t *testing.T, version string)) {
	t.Parallel()
	for _, version := range []string{legacy, modern} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

func openRequests(w *World) []inbox.Card { return All[inbox.Card](w.Owner, "/v1/requests") }

func awaitRequest(w *World) string {
	w.T.Helper()
	Eventually(w.T, "a request opens", func() bool { return len(openRequests(w)) > 0 })
	return openRequests(w)[0].TraceID
}

// client speaks MCP as text, so that tests see the bytes.
type client struct {
	*Agent
	version string
	tasks   bool
	// key is the idempotency key as JSON, if there is one.
	key string
	// path is where it posts, if not to /mcp.
	path string
}

var lastID atomic.Int64

// message returns a request. members are those of its params.
func (c client) message(id int64, method string, members ...string) string {
	var meta []string
	if c.version == modern {
		capabilities := `{"elicitation":{"url":{}}}`
		if c.tasks {
			capabilities = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`
		}
		meta = append(meta, `"io.modelcontextprotocol/protocolVersion":"`+modern+`","io.modelcontextprotocol/clientCapabilities":`+capabilities)
	}
	if c.key != "" {
		meta = append(meta, `"countersign/idempotency_key":`+c.key)
	}
	members = append(members, `"_meta":{`+strings.Join(meta, ",")+`}`)
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, id, method, strings.Join(members, ","))
}

func (c client) post(method, name, body string, headers ...string) Reply {
	return c.Do(http.MethodPost, cmp.Or(c.path, "/mcp"), body, append([]string{
		"Content-Type", "application/json", "Accept", "application/json, text/event-stream",
		"Mcp-Protocol-Version", c.version, "Mcp-Method", method, "Mcp-Name", name,
	}, headers...)...)
}

func (c client) send(method, name string, members ...string) Reply {
	return c.post(method, name, c.message(lastID.Add(1), method, members...))
}

func calling(tool, arguments string) string { return `"name":"` + tool + `","arguments":` + arguments }

func resultOf(t testing.TB, r Reply) jsontext.Value {
	t.Helper()
	result := As[struct {
		Result jsontext.Value `json:"result"`
	}](r).Result
	if result == nil {
		t.Fatalf("no result in %.1000s", r.Body)
	}
	return result
}

func decode[T any](t testing.TB, text jsontext.Value) (value T) {
	t.Helper()
	Must(t, json.Unmarshal(text, &value))
	return value
}

// outcome is a tool's result, or a task.
type outcome struct {
	raw        string
	IsError    bool           `json:"isError"`
	Structured jsontext.Value `json:"structuredContent"`
	Meta       struct {
		TraceID string `json:"countersign/trace_id"`
		State   string `json:"countersign/state"`
	} `json:"_meta"`
	TaskID string `json:"taskId"`
	Status string `json:"status"`
}

func outcomeOf(t testing.TB, r Reply) outcome {
	t.Helper()
	text := resultOf(t, r)
	o := decode[outcome](t, text)
	o.raw = string(text)
	return o
}

func (c client) call(tool, arguments string, more ...string) outcome {
	c.T.Helper()
	return outcomeOf(c.T, c.send("tools/call", tool, append(more, calling(tool, arguments))...))
}

// finish calls until the action is no longer on its way, which on a busy machine takes longer than a brief wait.
func (c client) finish(tool, arguments string) outcome {
	c.T.Helper()
	o := c.call(tool, arguments)
	for o.Meta.State == "queued" || o.Meta.State == "executing" {
		o = c.call("countersign_wait", `{"trace_id":"`+o.Meta.TraceID+`"}`)
	}
	return o
}

func (c client) wait(id string) outcome {
	c.T.Helper()
	return c.finish("countersign_wait", `{"trace_id":"`+id+`"}`)
}

func (c client) task(method, id string, more ...string) Reply {
	return c.send(method, id, append(more, `"taskId":"`+id+`"`)...)
}

type listedTool struct {
	Name        string         `json:"name"`
	Schema      jsontext.Value `json:"inputSchema"`
	Annotations jsontext.Value `json:"annotations"`
}

func (c client) tools() (names []string, byName map[string]listedTool) {
	c.T.Helper()
	byName = map[string]listedTool{}
	for _, tool := range decode[struct {
		Tools []listedTool `json:"tools"`
	}](c.T, resultOf(c.T, c.send("tools/list", ""))).Tools {
		names, byName[tool.Name] = append(names, tool.Name), tool
	}
	return names, byName
}

// upstream is a legacy MCP server whose tools all give the same result.
type upstream struct {
	url string

	mu     sync.Mutex
	result string
	calls  []string
}

func newUpstream(t testing.TB, result string) *upstream {
	u := &upstream{result: result}
	server := httptest.NewServer(u)
	t.Cleanup(server.Close)
	u.url = server.URL
	return u
}

// file returns the test bed's workspace with a tool that is permitted and one that is held.
func (u *upstream) file(t testing.TB) string {
	return Edit(t, File, "connectors:\n", "connectors:\n  up: {type: mcp, url: \""+u.url+"\"}\n", "\nactions:\n", `
actions:
  up.look: {connector: up, operation: look, risk: read}
  up.sign: {connector: up, operation: sign, risk: write, floor: [commitment]}
`, `scopes: ["*"]`, `scopes: ["*"]`+"\n    rate: 10000")
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var m struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params jsontext.Value `json:"params"`
	}
	if json.UnmarshalRead(r.Body, &m) != nil {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	if m.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if m.Method == "tools/call" {
		u.calls = append(u.calls, string(m.Params))
	}
	answer := cmp.Or(map[string]string{
		"initialize": `"result":{"protocolVersion":"` + legacy + `","capabilities":{"tools":{}},"serverInfo":{"name":"up","version":"1"}}`,
		"tools/list": `"result":{"tools":[{"name":"look","inputSchema":{"type":"object"}},{"name":"sign","inputSchema":{"type":"object"}}]}`,
		"tools/call": `"result":` + u.result,
	}[m.Method], `"error":{"code":-32601,"message":"no such method"}`)
	Respond(http.StatusOK, `{"jsonrpc":"2.0","id":`+string(m.ID)+`,`+answer+`}`)(w, r)
}

func (u *upstream) answer(result string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.result = result
}

func (u *upstream) received() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return strings.Join(u.calls, "\n")
}
