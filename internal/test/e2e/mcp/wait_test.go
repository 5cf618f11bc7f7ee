package mcp_test

import (
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheAddressMayEndInASlash(t *testing.T) {
	inBothGenerations(t, func(t *testing.T, version string) {
		c := client{Agent: start(t, long, File).Owner.Delegate("support"), version: version, path: "/mcp/"}
		Equal(t, "a read", c.call("orders_get", `{"order_id":"1"}`).Meta.State, "succeeded")
		c.Get("/mcp/").Want(http.StatusMethodNotAllowed)
	})
}

func TestAClientCanChooseAShorterWait(t *testing.T) {
	t.Parallel()
	w := start(t, long, File)
	c := client{Agent: w.Owner.Delegate("support"), version: legacy}
	id := client{Agent: c.Agent, version: modern, tasks: true}.call("payments_refund", refund).TaskID
	b := startBridge(t, w, c.Token, "--wait", "50ms")
	at := func(path string) client { return client{Agent: c.Agent, version: legacy, path: path} }
	started := time.Now()
	for _, call := range []string{calling("payments_refund", refund), calling("countersign_wait", `{"trace_id":"`+id+`"}`)} {
		message := c.message(1, "tools/call", call)
		for _, answer := range []string{
			at("/mcp?wait=50ms").post("", "", message).Body,
			at("/mcp/?wait=0s").post("", "", message, "Countersign-Wait", "60s").Body,
			at("/mcp?wait=60s").post("", "", message, "Countersign-Wait", "50ms").Body,
			b.ask(message),
		} {
			Contains(t, answer, `"countersign/state":"held"`, id)
		}
	}
	Equal(t, "all were answered before one usual wait", time.Since(started) < long, true)

	for _, wait := range []string{"5", "", "-1s", "2m"} {
		at("/mcp?wait="+wait).send("tools/list", "").Want(http.StatusBadRequest, "with its unit")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "mcp", "--wait", "5")
	cmd.Env = commandEnv(w, c.Token)
	output, err := cmd.CombinedOutput()
	Equal(t, "the bridge refuses to start", err != nil, true)
	Contains(t, string(output), "--wait is a duration")
}

func TestAClientCannotChooseALongerWait(t *testing.T) {
	t.Parallel()
	c := client{Agent: start(t, brief, File).Owner.Delegate("support"), version: legacy, path: "/mcp?wait=60s"}
	started := time.Now()
	Equal(t, "state", c.call("payments_refund", refund).Meta.State, "held")
	Equal(t, "it was answered sooner", time.Since(started) < long, true)
}
