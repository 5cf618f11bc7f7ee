package mcp_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// bridge is a running `countersign mcp`.
type bridge struct {
	t      *testing.T
	stdin  io.WriteCloser
	stdout *bufio.Reader
	wait   func() error
}

func commandEnv(w *World, key string) []string {
	return []string{asCommand + "=1", "COUNTERSIGN_URL=" + w.URL, "COUNTERSIGN_KEY=" + key, "PATH=" + os.Getenv("PATH")}
}

func startBridge(t *testing.T, w *World, key string, flags ...string) bridge {
	ctx, cancel := context.WithTimeout(t.Context(), long/2)
	cmd := exec.CommandContext(ctx, os.Args[0], append([]string{"mcp"}, flags...)...)
	cmd.Env = commandEnv(w, key)
	stdin, err := cmd.StdinPipe()
	Must(t, err)
	stdout, err := cmd.StdoutPipe()
	Must(t, err)
	Must(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	return bridge{t, stdin, bufio.NewReader(stdout), cmd.Wait}
}

func (b bridge) send(line string) {
	b.t.Helper()
	_, err := io.WriteString(b.stdin, line+"\n")
	Must(b.t, err)
}

func (b bridge) next() string {
	b.t.Helper()
	line, err := b.stdout.ReadString('\n')
	Must(b.t, err)
	return strings.TrimSuffix(line, "\n")
}

func (b bridge) ask(line string) string {
	b.t.Helper()
	b.send(line)
	return b.next()
}

func TestTheBridgeCarriesCallsUnchangedAndAtOnce(t *testing.T) {
	inBothGenerations(t, func(t *testing.T, version string) {
		up := newUpstream(t, Edit(t, richResult, "iVBORw0KGgo=", strings.Repeat("A", 300_000)))
		w := start(t, long, up.file(t))
		c := client{Agent: w.Owner.Delegate("trusted"), version: version}
		b := startBridge(t, w, c.Token)
		if version == legacy {
			Contains(t, b.ask(c.message(1, "initialize", `"protocolVersion":"`+legacy+`","capabilities":{},"clientInfo":{"name":"c","version":"1"}`)), legacy)
			b.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		} else {
			Contains(t, b.ask(c.message(1, "server/discover")), modern)
			Contains(t, b.ask(c.message(2, "subscriptions/listen", `"notifications":{"toolsListChanged":true}`)), "acknowledged")
			Contains(t, b.next(), `"id":2`)
		}

		b.send(c.message(3, "tools/call", calling("up_sign", `{"n":9007199254740993}`)))
		id := awaitRequest(w)
		look := c.message(4, "tools/call", calling("up_look", `{}`))
		Equal(t, "a read during the hold is as over HTTP", b.ask(look) == c.post("tools/call", "up_look", look).Body, true)
		w.Owner.Approve(id)
		Contains(t, b.next(), `"id":3`, structured)
		Contains(t, up.received(), `{"n":9007199254740993}`)

		Contains(t, b.ask(c.message(5, "tools/call", calling("up_look", `{"a":1,"a":2}`))), `"id":5`, "twice")
		Contains(t, b.ask(c.message(6, "tools/call", calling("up_look", `{"a":"`+strings.Repeat("x", 2<<20)+`"}`))), `"id":6,"error"`)
		Contains(t, b.ask(c.message(7, "no/such")), `"id":7,"error"`, "no/such")
		Contains(t, b.ask(`{"jsonrpc":`), "-32700")
	})
}

func TestTheBridgeHangsUpForAClientThatGaveUp(t *testing.T) {
	t.Parallel()
	w := start(t, long, File)
	c := client{Agent: w.Owner.Delegate("support"), version: modern}
	for _, cancels := range []bool{true, false} {
		b := startBridge(t, w, c.Token)
		b.send(c.message(1, "tools/call", calling("payments_refund", refund)))
		id := awaitRequest(w)
		if cancels {
			b.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
			Contains(t, b.ask(c.message(2, "tools/list")), `"id":2`)
		} else {
			Must(t, b.stdin.Close())
			Must(t, b.wait())
		}
		w.Owner.Approve(id)
		c.Await(id, action.Succeeded)
		Equal(t, "the resend", c.call("payments_refund", refund).Meta.TraceID, id)
	}
}

func TestTheBridgeSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	w := start(t, long, File)
	b, list := startBridge(t, w, "not-a-key"), client{version: legacy}.message(1, "tools/list")
	Contains(t, b.ask(list), `"id":1,"error"`, "set COUNTERSIGN_KEY")
}
