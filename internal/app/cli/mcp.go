package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/propose/gate"
	"github.com/countersign-gate/countersign/internal/propose/mcpserver"
)

func (a *app) mcp() *cobra.Command {
	var wait string
	cmd := remote(asAgent, "mcp", "Be an MCP server on stdio, for a client that starts one", func(ctx context.Context, c *client, _ []string) error {
		if _, err := gate.ParseWait(wait); wait != "" && err != nil {
			return fmt.Errorf("--%w", err)
		}
		b := &bridge{client: c, wait: wait, stdout: a.stdout, stderr: a.stderr, calls: map[string]context.CancelFunc{}}
		return b.run(ctx, a.stdin)
	})
	cmd.Flags().StringVar(&wait, "wait", "", "say that a call is unfinished after this `DURATION`, for a client that gives up within "+mcpserver.DefaultWait.String())
	return cmd
}

// mcpClients prints what to give the common clients.
func (p *printer) mcpClients(address, key string) {
	p.linef("\nOr connect an MCP client. Claude Code:\n\n  %s",
		safetext.Shell("claude", "mcp", "add", "--transport", "http", "countersign", address+"/mcp", "--header", "Authorization: Bearer "+key))
	p.linef(`
Cursor, in ~/.cursor/mcp.json:

  {"mcpServers": {"countersign": {"url": "%s/mcp", "headers": {"Authorization": "Bearer %s"}}}}

A client that starts a command:

  {"mcpServers": {"countersign": {"command": "countersign", "args": ["mcp"], "env": {"%s": "%s", "%s": "%s"}}}}`,
		address, key, envURL, address, envKey, key)
}

// bridge carries each line of stdin to /mcp and each answer to stdout, as they are. It reads them only for the headers.
type bridge struct {
	*client
	// wait is empty for the server's own.
	wait string

	mu             sync.Mutex
	stdout, stderr *printer
	// negotiated is the version that a legacy client's handshake ended in.
	negotiated string
	// calls ends a request in flight, by its id.
	calls map[string]context.CancelFunc
}

// rpcMessage is what the bridge reads of a message in either direction.
type rpcMessage struct {
	Version string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Method  string         `json:"method"`
	Params  struct {
		Name      string         `json:"name"`
		TaskID    string         `json:"taskId"`
		URI       string         `json:"uri"`
		RequestID jsontext.Value `json:"requestId"`
		Meta      struct {
			Version string `json:"io.modelcontextprotocol/protocolVersion"`
		} `json:"_meta"`
	} `json:"params"`
	Result struct {
		Version string `json:"protocolVersion"`
	} `json:"result"`
}

// peek reads as much as it can. Judging a message is the server's job.
func peek(text []byte) (m rpcMessage) {
	lenient := json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if json.Unmarshal(text, &m, lenient) != nil {
		// The id may come after what went wrong.
		var rest struct {
			ID jsontext.Value `json:"id"`
		}
		if json.Unmarshal(text, &rest, lenient) == nil {
			m.ID = rest.ID
		}
	}
	return m
}

func (b *bridge) run(ctx context.Context, stdin io.Reader) error {
	var running sync.WaitGroup
	defer running.Wait()
	// A client that has closed stdin has gone. Hanging up keeps the outcomes of its calls for the next one.
	present, gone := context.WithCancel(ctx)
	defer gone()
	for lines := bufio.NewReader(stdin); ; {
		line, err := lines.ReadBytes('\n')
		if line = bytes.TrimSpace(line); len(line) > 0 {
			switch m := peek(line); m.Method {
			case "notifications/cancelled":
				b.cancel(m.Params.RequestID)
			case "tools/call", "tasks/get":
				call := b.begin(present, m.ID)
				running.Go(func() { b.relay(call, m, line) })
			default:
				running.Go(func() { b.relay(ctx, m, line) })
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("cannot read from the MCP client: %w", err)
		}
	}
}

func (b *bridge) begin(ctx context.Context, id jsontext.Value) context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	ctx, b.calls[string(id)] = context.WithCancel(ctx)
	return ctx
}

// cancel hangs up, which reaches the node that has the request where a notification might not.
func (b *bridge) cancel(id jsontext.Value) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cancel := b.calls[string(id)]; cancel != nil && id != nil {
		cancel()
		delete(b.calls, string(id))
	}
}

func (b *bridge) relay(ctx context.Context, m rpcMessage, line []byte) {
	answers, err := b.post(ctx, m, line)
	abandoned := ctx.Err() != nil
	b.cancel(m.ID)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil && !abandoned {
		b.stderr.linef("countersign: %s", err.Error())
		if m.ID != nil {
			text, _ := jsontext.AppendQuote(nil, err.Error()) // It replaces invalid UTF-8, which is all that it reports.
			b.stdout.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`+"\n", m.ID, jsonrpc.CodeInternalError, text))
		}
	}
	for _, answer := range answers {
		if m.Method == "initialize" {
			b.negotiated = peek(answer).Result.Version
		}
		b.stdout.write(string(answer) + "\n")
	}
}

// post returns the messages that the server answers with.
func (b *bridge) post(ctx context.Context, m rpcMessage, line []byte) ([][]byte, error) {
	r := to("POST /mcp")
	request, err := http.NewRequestWithContext(ctx, r.method, b.url+r.path, bytes.NewReader(line))
	if err != nil {
		return nil, err
	}
	request.Header = b.headers(m)
	reply, err := b.http.Do(request)
	if err != nil {
		return nil, b.unanswered(r, errors.Unwrap(err))
	}
	defer func() { _ = reply.Body.Close() }()
	kind, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	if kind == "application/problem+json" {
		return nil, b.refusal(reply)
	}
	body, err := io.ReadAll(reply.Body)
	switch {
	case err != nil:
		return nil, b.unanswered(r, err)
	case reply.StatusCode == http.StatusAccepted:
		return nil, nil
	case kind == "text/event-stream":
		return events(body), nil
	case kind == "application/json" && peek(body).Version == "2.0":
		return [][]byte{bytes.TrimSpace(body)}, nil
	case kind == "text/plain" && reply.StatusCode == http.StatusBadRequest:
		return nil, fmt.Errorf("the server refused the message: %.300s", bytes.TrimSpace(body))
	default:
		return nil, b.stranger(reply.Status)
	}
}

func (b *bridge) headers(m rpcMessage) http.Header {
	b.mu.Lock()
	defer b.mu.Unlock()
	header := http.Header{}
	header.Set("Authorization", "Bearer "+b.credential)
	header.Set("Content-Type", "application/json")
	header.Set("Accept", "application/json, text/event-stream")
	if b.wait != "" {
		header.Set(mcpserver.WaitHeader, b.wait)
	}
	if version := cmp.Or(m.Params.Meta.Version, b.negotiated); version != "" {
		header.Set("Mcp-Protocol-Version", version)
	}
	if m.Params.Meta.Version != "" {
		header.Set("Mcp-Method", m.Method)
		if name := cmp.Or(m.Params.Name, m.Params.TaskID, m.Params.URI); name != "" {
			header.Set("Mcp-Name", name)
		}
	}
	return header
}

// events splits a stream that has ended. The server's only one answers subscriptions/listen at once, a line an event.
func events(stream []byte) (messages [][]byte) {
	for line := range bytes.Lines(stream) {
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			messages = append(messages, bytes.TrimSpace(data))
		}
	}
	return messages
}
