//go:build unix

package api_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/execute/dispatch"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	upstreamFlag = "-as-mcp-upstream"
	// awkwardResult is what a proxy that decodes and encodes would change.
	awkwardResult = `{"z-unknown":{"b":1.50,"a":"\u00e9<\/>"},"content":[{"type":"image","data":"iVBORw0KGgo=","mimeType":"image/png","x":1e3}],` +
		`"structuredContent":{"id":9007199254740993}}`
	awkwardSchema = `{"type":"object","properties":{"id":{"oneOf":[{"$ref":"#/$defs/id"},{"type":"string"}]}},` +
		`"$defs":{"id":{"type":"integer","maximum":9007199254740993}}}`
)

// The test binary is also the child process.
func init() {
	if len(os.Args) == 4 && os.Args[1] == upstreamFlag {
		os.Exit(playUpstream(os.Args[2], &upstream{dir: os.Args[3]}))
	}
}

func playUpstream(role string, u *upstream) (status int) {
	alive := flock.New(filepath.Join(u.dir, "alive"))
	_ = alive.RLock()
	defer func() { _ = alive.Close() }()
	u.note("pids", strconv.Itoa(os.Getpid()))
	switch role {
	case "sdk":
		_ = u.sdkServer().Run(context.Background(), &sdk.StdioTransport{})
	case "git":
		_ = u.gitServer().Run(context.Background(), &sdk.StdioTransport{})
	case "gateway":
		_, _ = dispatch.ListTools(context.Background(), &workspace.Connector{Type: workspace.MCP, Command: literals(u.wrapped("deaf"))}, os.LookupEnv)
	case "broken":
		fmt.Fprintln(os.Stderr, strings.Repeat("noise\n", 1<<18), "the token", os.Getenv("API_TOKEN"), "was not accepted")
		return 3
	case "deaf":
		ignored := make(chan os.Signal, 1)
		signal.Notify(ignored, syscall.SIGTERM)
		for {
			<-ignored
		}
	default:
		u.stateless = role == "stateless"
		fmt.Println("a banner that is not JSON")
		for lines := bufio.NewReader(os.Stdin); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil {
				return 0
			}
			go u.answer(line, func(message string) { fmt.Println(message) }, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
		}
	}
	return 0
}

// upstream is an MCP server that writes its own bytes. It keeps what it sees in files, to be read from any process.
type upstream struct {
	dir       string
	stateless bool
	answers   sync.Map
}

func (u *upstream) note(file, line string) {
	if f, err := os.OpenFile(filepath.Join(u.dir, file), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_, _ = f.WriteString(line + "\n")
		_ = f.Close()
	}
}

func (u *upstream) notes(file string) []string {
	text, _ := os.ReadFile(filepath.Join(u.dir, file))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (u *upstream) command(role string) []string {
	self, _ := os.Executable()
	return []string{self, upstreamFlag, role, u.dir}
}

// wrapped runs under a shell, beside a process that ignores both the end of its input and SIGTERM.
func (u *upstream) wrapped(role string) []string {
	return append([]string{"sh", "-c", `"$0" "$1" deaf "$3" & "$0" "$@"; exit`}, u.command(role)...)
}

func (u *upstream) allGone() bool {
	alive := flock.New(filepath.Join(u.dir, "alive"))
	defer func() { _ = alive.Close() }()
	free, _ := alive.TryLock()
	return free
}

func literals(words []string) (values []workspace.Value) {
	for _, word := range words {
		values = append(values, workspace.Value{Literal: word})
	}
	return values
}

func commandKey(words []string) string {
	list, _ := json.Marshal(words)
	return "command: " + string(list)
}

func textResult(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return `{"content":[{"type":"text","text":` + string(quoted) + `}]}`
}

func (u *upstream) answer(line []byte, send func(string), die func()) {
	var m struct {
		ID     jsontext.Value `json:"id"`
		Method string         `json:"method"`
		Params struct {
			Cursor    *string `json:"cursor"`
			Arguments struct {
				Do, Text string
				Size     int
			} `json:"arguments"`
		} `json:"params"`
	}
	_ = json.Unmarshal(line, &m, json.MatchCaseInsensitiveNames(true))
	// The id comes last, as it does from the TypeScript SDK.
	reply := func(member, value string) { send(fmt.Sprintf(`{%q:%s,"jsonrpc":"2.0","id":%s}`, member, value, m.ID)) }
	switch {
	case m.Method == "":
		if asker, ok := u.answers.Load(string(m.ID)); ok {
			asker.(chan string) <- string(line)
		}
	case m.ID == nil:
		u.note("notifications", m.Method)
	case m.Method == "initialize" && !u.stateless:
		reply("result", `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"scripted"}}`)
	case m.Method == "server/discover" && u.stateless:
		reply("result", `{"supportedVersions":["2026-07-28"],"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"scripted"}}}`)
	case m.Method == "tools/list":
		reply("result", u.page(m.Params.Cursor))
	case m.Method != "tools/call":
		reply("error", `{"code":-32601,"message":"no such method"}`)
	default:
		u.note("calls", string(line))
		switch args := m.Params.Arguments; args.Do {
		case "result", "error":
			reply(args.Do, args.Text)
		case "large":
			reply("result", `{"content":[{"type":"text","text":"`+strings.Repeat(`\"}x`, args.Size/4)+`"}]`+args.Text+`}`)
		case "env":
			reply("result", textResult(strings.Join(os.Environ(), " ")))
		case "ask":
			id, answer := strconv.Quote(args.Text), make(chan string, 1)
			u.answers.Store(id, answer)
			send(`{"jsonrpc":"2.0","id":` + id + `,"method":` + id + `,"params":{}}`)
			reply("result", textResult(<-answer))
		case "die":
			die()
		case "hang":
		default:
			reply("result", awkwardResult)
		}
	}
}

// page gives 101 tools in pages of 50. The second page's cursor is the empty string.
func (u *upstream) page(cursor *string) string {
	from, next := 0, `,"nextCursor":""`
	switch {
	case cursor == nil:
	case *cursor == "":
		from, next = 50, `,"nextCursor":"last"`
	case len(u.notes("loop")) == 0:
		from, next = 100, ""
	}
	var tools []string
	for i := from; i < min(from+50, 101); i++ {
		tools = append(tools, fmt.Sprintf(`{"name":"tool%d","description":%q,"inputSchema":%s}`, i, os.Getenv("API_TOKEN"), awkwardSchema))
	}
	return `{"tools":[` + strings.Join(tools, ",") + `]` + next + `}`
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	u.answer(body, func(message string) {
		if u.stateless && !strings.Contains(string(body), `"ask"`) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, message)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, ": hello\r\n\r\nevent: message\r\ndata: "+message+"\r\n\r\n")
		w.(http.Flusher).Flush()
	}, func() { panic(http.ErrAbortHandler) })
	if strings.Contains(string(body), `"hang"`) {
		<-r.Context().Done()
	}
}

// sdkServer is the official SDK's. Its tool100 changes or removes tool0.
func (u *upstream) sdkServer() *sdk.Server {
	s := sdk.NewServer(&sdk.Implementation{Name: "official", Version: "1"}, nil)
	echo := sdk.ToolHandler(func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		u.note("calls", r.ProtocolVersion())
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: string(r.Params.Arguments)}}}, nil
	})
	offer := func(kind string) {
		s.AddTool(&sdk.Tool{Name: "tool0", InputSchema: jsontext.Value(
			`{"type":"object","properties":{"region":{"type":"` + kind + `","description":"Where.","x-mcp-header":"Region"}}}`)}, echo)
	}
	offer("string")
	sdk.AddTool(s, &sdk.Tool{Name: "tool100"}, func(_ context.Context, _ *sdk.CallToolRequest, in map[string]string) (*sdk.CallToolResult, any, error) {
		if in["type"] == "" {
			s.RemoveTools("tool0")
		} else {
			offer(in["type"])
		}
		return &sdk.CallToolResult{}, nil, nil
	})
	return s
}

// swappable is a server on loopback whose handler can be replaced, as by a restart.
type swappable struct {
	*httptest.Server
	handler atomic.Pointer[http.Handler]
}

func serveUpstream(t *testing.T, handler http.Handler) *swappable {
	s := &swappable{}
	s.handler.Store(&handler)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.handler.Load()).ServeHTTP(w, r) }))
	t.Cleanup(s.Close)
	return s
}

func (s *swappable) key() string { return "url: " + strconv.Quote(s.URL) }

func (s *swappable) restart(handler http.Handler) {
	s.handler.Store(&handler)
	s.CloseClientConnections()
}

func (u *upstream) sdkHandler(stateless bool) http.Handler {
	s := u.sdkServer()
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s }, &sdk.StreamableHTTPOptions{Stateless: stateless})
}

// upstreamFile has the connector up, with the given keys, beside the shop.
func upstreamFile(t *testing.T, keys string) string {
	return Edit(t, File, "connectors:\n", "connectors:\n  up: {type: mcp, backoff: 1ms, "+keys+"}\n", "\nactions:\n", `
actions:
  up.write: {connector: up, operation: tool0, risk: write}
  up.publish: {connector: up, operation: tool0, risk: write, floor: [publish]}
  up.other: {connector: up, operation: tool100, risk: write}
`)
}

// overEveryWire runs a test against the scripted upstream, in both generations over both transports.
func overEveryWire(t *testing.T, test func(t *testing.T, u *upstream, keys string)) {
	t.Parallel()
	for _, generation := range []string{"session", "stateless"} {
		t.Run("stdio "+generation, func(t *testing.T) {
			t.Parallel()
			u := &upstream{dir: t.TempDir()}
			test(t, u, commandKey(u.command(generation)))
		})
		t.Run("http "+generation, func(t *testing.T) {
			t.Parallel()
			u := &upstream{dir: t.TempDir(), stateless: generation == "stateless"}
			test(t, u, serveUpstream(t, u).key())
		})
	}
}
