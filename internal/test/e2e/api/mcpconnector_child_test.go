//go:build unix

package api_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/execute/dispatch"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const childToken = ", env: {API_TOKEN: {env: SHOP_AUTHORIZATION}, REGION: north}"

func TestAChildGetsOnlyItsOwnEnvironment(t *testing.T) {
	t.Setenv("COUNTERSIGN_DB", "postgres://not-for-children")
	u := &upstream{dir: t.TempDir()}
	agent := Start(t, upstreamFile(t, commandKey(u.command("session"))+childToken)).Owner.Delegate("trusted")
	Equal(t, "children before the first call", len(u.notes("pids")), 0)
	env := string(callUpstream(agent, action.Succeeded, script("env", "")).Result)
	Contains(t, env, "REGION=north", "API_TOKEN=", "PATH="+os.Getenv("PATH"))
	Lacks(t, env, "COUNTERSIGN", "SHOP_AUTHORIZATION", ShopSecret)
}

func TestAChildThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	for keys, words := range map[string][]string{
		commandKey(u.command("broken")) + childToken: {"exit status 3", "was not accepted"},
		commandKey([]string{u.dir + "/missing"}):     {"no such file", "correct the connector's command"},
	} {
		agent := Start(t, upstreamFile(t, keys)).Owner.Delegate("trusted")
		failure := callUpstream(agent, action.Failed, `{}`).Error
		Equal(t, "code", failure.Code, action.CodeNotDone)
		Contains(t, failure.Message, words...)
		Lacks(t, failure.Message, ShopSecret)
		Equal(t, "another connector", agent.Propose("orders.get", order).State, action.Succeeded)
	}
}

func TestAChildThatDiesDuringAHoldIsReapedAndRestarted(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	w := Start(t, upstreamFile(t, commandKey(u.command("session"))))
	agent := w.Owner.Delegate("trusted")
	callUpstream(agent, action.Succeeded, `{}`)
	id := agent.Propose("up.publish", `{}`).TraceID
	pid, err := strconv.Atoi(u.notes("pids")[0])
	Must(t, err)
	Must(t, syscall.Kill(pid, syscall.SIGKILL))
	Eventually(t, "the child is reaped", func() bool { return syscall.Kill(pid, 0) != nil })
	Eventually(t, "the card says so", func() bool { return w.Owner.Card(id).SessionLost != "" })
	w.Owner.Approve(id)
	agent.Await(id, action.Succeeded)
	Equal(t, "children", len(u.notes("pids")), 2)
	Equal(t, "calls", len(u.notes("calls")), 2)
}

func TestNoChildStrays(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(w *World, agent *Agent, file string){
		"shutdown": func(w *World, _ *Agent, _ string) { w.Stop() },
		"removed":  func(w *World, _ *Agent, _ string) { w.Owner.Apply(w.Fill(File)).Want(200) },
		"changed": func(w *World, _ *Agent, file string) {
			w.Owner.Apply(w.Fill(Edit(w.T, file, "type: mcp,", "type: mcp, cwd: /usr,"))).Want(200)
		},
		"died": func(_ *World, agent *Agent, _ string) { callUpstream(agent, action.Unknown, script("die", "")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := &upstream{dir: t.TempDir()}
			file := upstreamFile(t, commandKey(u.wrapped("session")))
			w := Start(t, file)
			agent := w.Owner.Delegate("trusted")
			callUpstream(agent, action.Succeeded, `{}`)
			Eventually(t, "both processes run", func() bool { return len(u.notes("pids")) == 2 })
			Equal(t, "gone too early", u.allGone(), false)
			end(w, agent, file)
			Eventually(t, "every process ends", u.allGone)
		})
	}
}

func TestNoChildOutlivesAKilledParent(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	words := u.command("gateway")
	parent := exec.CommandContext(t.Context(), words[0], words[1:]...)
	Must(t, parent.Start())
	Eventually(t, "all three processes run", func() bool { return len(u.notes("pids")) == 3 })
	Must(t, parent.Process.Kill())
	_ = parent.Wait()
	Eventually(t, "every process ends", u.allGone)
}

func TestListingAnUpstreamsTools(t *testing.T) {
	t.Parallel()
	for _, generation := range []string{"session", "stateless"} {
		u := &upstream{dir: t.TempDir()}
		spec := &workspace.Connector{Name: "up", Type: workspace.MCP, Command: literals(u.command(generation)), Env: map[string]workspace.Value{"API_TOKEN": {Env: "T"}}}
		lookup := func(string) (string, bool) { return ShopSecret, true }
		list, err := dispatch.ListTools(t.Context(), spec, lookup)
		Must(t, err)
		Equal(t, "server", list.Server, "scripted")
		Equal(t, "tools", len(list.Tools), 101)
		Contains(t, string(list.Tools[100]), `"tool100"`, awkwardSchema)
		Lacks(t, string(list.Tools[100]), ShopSecret)

		u.note("loop", "on")
		_, err = dispatch.ListTools(t.Context(), spec, lookup)
		Contains(t, fmt.Sprint(err), "repeats a cursor")
		Equal(t, "every process has ended", u.allGone(), true)
	}
}
