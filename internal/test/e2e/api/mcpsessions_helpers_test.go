//go:build unix

package api_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// gitServer is the official SDK's, and keeps a working directory for each session, as git servers do.
func (u *upstream) gitServer() *sdk.Server {
	s := sdk.NewServer(&sdk.Implementation{Name: "git", Version: "1"}, nil)
	var dirs sync.Map
	for _, name := range []string{"cd", "pwd", "push"} {
		sdk.AddTool(s, &sdk.Tool{Name: name}, func(_ context.Context, r *sdk.CallToolRequest, in map[string]string) (*sdk.CallToolResult, any, error) {
			if name == "cd" {
				dirs.Store(r.Session, in["dir"])
			}
			dir, _ := dirs.LoadOrStore(r.Session, "nowhere")
			if name == "push" {
				u.note("pushes", dir.(string))
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "in " + dir.(string)}}}, nil, nil
		})
	}
	return s
}

func (u *upstream) gitHandler(stateless bool) http.Handler {
	s := u.gitServer()
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s }, &sdk.StreamableHTTPOptions{Stateless: stateless})
}

func (u *upstream) pushes() string { return strings.Join(u.notes("pushes"), " ") }

func (u *upstream) running() (pids []int) {
	for _, line := range u.notes("pids") {
		if pid, _ := strconv.Atoi(line); syscall.Kill(pid, 0) == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (u *upstream) killChildren(t *testing.T) {
	for _, pid := range u.running() {
		Must(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	Eventually(t, "the children are reaped", func() bool { return len(u.running()) == 0 })
}

// refusingOldSessions answers a session that next did not start with status, and an error that has the request's id.
func refusingOldSessions(status int, next http.Handler) http.Handler {
	var known sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		id := r.Header.Get("Mcp-Session-Id")
		if _, ours := known.Load(id); id == "" || ours {
			next.ServeHTTP(sessionRecorder{w, &known}, r)
			return
		}
		var request struct {
			ID jsontext.Value `json:"id"`
		}
		_ = json.Unmarshal(body, &request)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32000,"message":"No valid session ID provided"}}`, request.ID)
	})
}

type sessionRecorder struct {
	http.ResponseWriter
	known *sync.Map
}

func (r sessionRecorder) Write(p []byte) (int, error) {
	r.known.Store(r.Header().Get("Mcp-Session-Id"), true)
	return r.ResponseWriter.Write(p)
}

func (r sessionRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func gitFile(t *testing.T, keys string) string {
	return Edit(t, withRule(t, `{name: two, actions: [git.release], then: hold, quorum: 2}`), "connectors:\n", "connectors:\n  git: {type: mcp, backoff: 1ms, "+keys+"}\n", "\nactions:\n", `
actions:
  git.cd: {connector: git, operation: cd, risk: write}
  git.pwd: {connector: git, operation: pwd, risk: read}
  git.push: {connector: git, operation: push, risk: write, floor: [publish]}
  git.backup: {connector: git, operation: push, risk: write}
  git.tag:
    connector: git
    operation: push
    risk: write
    floor: [publish]
    lookup: {action: git.pwd, with: {}}
  git.release: {connector: git, operation: push, risk: write}
`)
}

func newGitChild(t *testing.T) (u *upstream, keys string) {
	u = &upstream{dir: t.TempDir()}
	return u, commandKey(u.command("git"))
}

// overBothTransports runs a test against the git server as a child and over HTTP. restart makes it forget its sessions.
func overBothTransports(t *testing.T, test func(t *testing.T, u *upstream, keys string, restart func())) {
	t.Parallel()
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		u, keys := newGitChild(t)
		test(t, u, keys, func() { u.killChildren(t) })
	})
	t.Run("http", func(t *testing.T) {
		t.Parallel()
		u := &upstream{dir: t.TempDir()}
		service := serveUpstream(t, u.gitHandler(false))
		test(t, u, service.key(), func() { service.restart(u.gitHandler(false)) })
	})
}

func succeed(agent *Agent, name, parameters string) action.Status {
	agent.T.Helper()
	return agent.Await(agent.Propose(name, parameters).TraceID, action.Succeeded)
}

// workingIn makes a delegation that has set its directory.
func workingIn(w *World, dir string) *Agent {
	w.T.Helper()
	agent := w.Owner.NewAgent("trusted", "{}")
	agent.Propose("warm.up", "{}")
	w.Owner.Post("/v1/agents/trusted/end-first-run", "")
	succeed(agent, "git.cd", fmt.Sprintf(`{"dir":%q}`, dir))
	return agent
}

func holdPush(agent *Agent) string {
	agent.T.Helper()
	return agent.Expect(action.Held, "floor.publish", "git.push", `{}`).TraceID
}
