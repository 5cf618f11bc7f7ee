//go:build unix

package api_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/execute/dispatch"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const lostWords = "session with the MCP server was lost"

func sessionLosses(w *World) string {
	var causes []string
	for _, row := range All[trail.Row](w.Owner, "/v1/trail?event=connector.session_lost") {
		causes = append(causes, row.Details["cause"])
	}
	return strings.Join(causes, " ")
}

func awaitLoss(w *World, id string, why store.SessionEnd) {
	w.T.Helper()
	Eventually(w.T, "the card says that the session was lost", func() bool {
		card := w.Owner.Card(id)
		return card.State == action.Held && card.SessionLost != ""
	})
	Equal(w.T, "cause", w.Owner.Card(id).SessionLost, why)
}

func TestSessionsKeepDelegationsApart(t *testing.T) {
	overBothTransports(t, func(t *testing.T, u *upstream, keys string, _ func()) {
		w := Start(t, gitFile(t, keys))
		a := workingIn(w, "a")
		push := holdPush(a)
		b := workingIn(w, "b")
		Contains(t, string(succeed(b, "git.pwd", `{}`).Result), "in b")
		card := w.Owner.Card(push)
		Equal(t, "warnings", len(card.Evidence().Warnings), 0)
		w.Owner.Approve(push)
		a.Await(push, action.Succeeded)
		Equal(t, "pushes", u.pushes(), "a")

		tag := a.Propose("git.tag", `{}`).TraceID
		Contains(t, string(w.Owner.Card(tag).Record), "in a")
		Equal(t, "used after a lookup alone", w.Owner.Card(tag).SessionUsed, false)
		for _, row := range All[trail.Row](w.Owner, "/v1/trail?event=verdict") {
			if row.Delegation == "" {
				a.Get("/v1/actions/" + row.TraceID).Want(404)
			}
		}
		succeed(a, "git.cd", `{"dir":"elsewhere"}`)
		Equal(t, "used after the agent's own call", w.Owner.Card(tag).SessionUsed, true)
		w.Owner.Answer(tag, "approve").Want(409, "in elsewhere")
		w.Stop()
		Equal(t, "children left", len(u.running()), 0)
	})
}

func TestSessionSharedIsOneChildThatLosesNothing(t *testing.T) {
	t.Parallel()
	u, keys := newGitChild(t)
	w := Start(t, gitFile(t, keys+", session: shared"))
	a := workingIn(w, "a")
	push := holdPush(a)
	workingIn(w, "b")
	Equal(t, "children", len(u.notes("pids")), 1)
	u.killChildren(t)
	w.Owner.Approve(push)
	a.Await(push, action.Succeeded)
	Equal(t, "losses", sessionLosses(w), "")
}

// identityKey is a setting that gives the file's MCP connector another identity.
func identityKey(file string) string {
	if strings.Contains(file, "command:") {
		return "cwd: /usr"
	}
	return "headers: {X-Team: blue}"
}

func TestSessionLostDuringAHoldIsOnTheCardAndVoidsApprovals(t *testing.T) {
	for why, lose := range map[store.SessionEnd]func(w *World, file string, restart func()){
		store.ServerEnded: func(w *World, _ string, restart func()) { restart(); w.Clock.Advance(time.Minute) },
		store.NodeStopped: func(w *World, file string, _ func()) { w.Restart(file) },
		store.SettingsChanged: func(w *World, file string, _ func()) {
			w.Owner.Apply(w.Fill(Edit(w.T, file, "type: mcp,", "type: mcp, "+identityKey(file)+","))).Want(200)
		},
	} {
		t.Run(string(why), func(t *testing.T) {
			overBothTransports(t, func(t *testing.T, u *upstream, keys string, restart func()) {
				file := gitFile(t, keys)
				w := Start(t, file)
				second, a := w.Owner.Invite("adam@acme.example", "admin"), workingIn(w, "a")
				id := a.Propose("git.release", `{}`).TraceID
				w.Owner.Approve(id)
				before := w.Owner.Card(id)
				Equal(t, "approvals before", before.Approvals, 1)

				lose(w, file, restart)
				awaitLoss(w, id, why)
				Equal(t, "approvals after", w.Owner.Card(id).Approvals, 0)
				second.Post("/v1/requests/"+id+"/answer", fmt.Sprintf(`{"answer":"approve","digest":%q}`, before.Digest)).Want(409, lostWords)
				if why == store.SettingsChanged {
					second.Answer(id, "approve").Want(409, "the connector's settings changed")
				}
				second.Approve(id)
				Equal(t, "pushes short of the quorum", u.pushes(), "")
				w.Owner.Approve(id)
				Contains(t, a.Await(id, action.Succeeded).Explanation, lostWords)
				Equal(t, "pushes", u.pushes(), "nowhere")
			})
		})
	}
}

func TestSessionWithNoCallOfTheAgentsLosesNothing(t *testing.T) {
	overBothTransports(t, func(t *testing.T, _ *upstream, keys string, restart func()) {
		w := Start(t, gitFile(t, keys))
		a := w.Owner.Delegate("trusted")
		tag := a.Propose("git.tag", `{}`).TraceID
		restart()
		w.Owner.Approve(tag)
		Lacks(t, a.Await(tag, action.Succeeded).Explanation, lostWords)
		Equal(t, "losses", sessionLosses(w), "")
	})
}

func TestSessionOfAStatelessServerIsNeverLostOrFull(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	service := serveUpstream(t, u.gitHandler(true))
	file := gitFile(t, service.key()+", max_sessions: 1")
	w := Start(t, file)
	a := workingIn(w, "a")
	push := holdPush(a)
	workingIn(w, "b")
	service.restart(u.gitHandler(true))
	w.Restart(file)
	w.Owner.Approve(push)
	a.Await(push, action.Succeeded)
	Equal(t, "losses", sessionLosses(w), "")
}

func TestSessionThatARestartedServerRefusesIsReplaced(t *testing.T) {
	t.Parallel()
	for _, status := range []int{400, 404, 503} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			u := &upstream{dir: t.TempDir()}
			service := serveUpstream(t, u.gitHandler(false))
			restart := func() { service.restart(refusingOldSessions(status, u.gitHandler(false))) }
			file := gitFile(t, service.key())
			w := Start(t, file)
			a := workingIn(w, "a")

			restart()
			read := succeed(a, "git.pwd", `{}`)
			Contains(t, string(read.Result), "in nowhere")
			Contains(t, read.Explanation, lostWords)
			succeed(a, "git.cd", `{"dir":"a"}`)
			Lacks(t, succeed(a, "git.pwd", `{}`).Explanation, lostWords)

			restart()
			Contains(t, succeed(a, "git.cd", `{"dir":"a"}`).Explanation, lostWords)

			// Nobody knows of this loss until the approved call is about to be made.
			push := holdPush(a)
			restart()
			w.Owner.Approve(push)
			awaitLoss(w, push, store.ServerEnded)
			Equal(t, "story", w.Owner.Story(push), "verdict request.answered attempt attempt.failed request.reopened insight.created request.renewed")
			Contains(t, w.Owner.Get("/v1/insights").Body, "action.stopped", "back in the Inbox")
			Contains(t, a.Status(push).Explanation, lostWords)
			Equal(t, "pushes", u.pushes(), "")
			w.Owner.Approve(push)
			a.Await(push, action.Succeeded)

			w.Owner.Apply(w.Fill(Edit(t, file, "type: mcp,", "type: mcp, session: shared,"))).Want(200)
			succeed(a, "git.pwd", `{}`)
			restart()
			Equal(t, "tries in a shared session", succeed(a, "git.backup", `{}`).Attempts, 1)
		})
	}
}

func TestSessionSurvivesAServerThatIsBrieflyUnavailable(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	var down atomic.Bool
	git := u.gitHandler(false)
	w := Start(t, gitFile(t, serveUpstream(t, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if down.Load() {
			rw.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		git.ServeHTTP(rw, r)
	})).key()))
	a := workingIn(w, "a")
	down.Store(true)
	a.Await(a.Propose("git.pwd", `{}`).TraceID, action.Failed)
	down.Store(false)
	Contains(t, string(succeed(a, "git.pwd", `{}`).Result), "in a")
}

func TestSessionLostBeforeARetryNeedsTheApprovalAgain(t *testing.T) {
	t.Parallel()
	u, keys := newGitChild(t)
	w := Start(t, Edit(t, gitFile(t, keys), "git.push: {connector: git, operation: push", "git.push: {connector: git, operation: missing"))
	a := workingIn(w, "a")
	id := w.Approved(a, action.Failed, "git.push", `{}`).TraceID
	u.killChildren(t)
	Eventually(t, "the card says so", func() bool { return w.Owner.Card(id).SessionLost == store.ServerEnded })
	w.Owner.Post("/v1/dead-letter/"+id+"/retry", `{}`).Want(409, lostWords)
	w.Owner.Post("/v1/dead-letter/"+id+"/retry", `{}`).Want(200)
	card := w.Owner.Card(id)
	Equal(t, "state", card.State, action.Held)
	Equal(t, "tries", card.Attempts, 1)
}

func TestAReadDoesNotUseUpTheWarningOfALoss(t *testing.T) {
	t.Parallel()
	u, keys := newGitChild(t)
	w := Start(t, gitFile(t, keys))
	a := workingIn(w, "a")
	u.killChildren(t)
	Eventually(t, "the loss", func() bool { return sessionLosses(w) != "" })
	Contains(t, succeed(a, "git.pwd", `{}`).Explanation, lostWords)
	Equal(t, "the next card", w.Owner.Card(holdPush(a)).SessionLost, store.ServerEnded)
}

func TestSessionLossIsToldWithAToolsErrorToo(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	agent := Start(t, upstreamFile(t, commandKey(u.command("session")))).Owner.Delegate("trusted")
	callUpstream(agent, action.Succeeded, `{}`)
	callUpstream(agent, action.Unknown, script("die", ""))
	Contains(t, callUpstream(agent, action.Failed, script("result", `{"isError":true}`)).Explanation, lostWords)
	Lacks(t, callUpstream(agent, action.Succeeded, `{}`).Explanation, lostWords)
}

func TestSessionLostAfterALookupStopsWhatItPermitted(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	git := u.gitHandler(false)
	var lookedUp atomic.Bool
	restarted := u.gitHandler(false)
	service := serveUpstream(t, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); lookedUp.Load() {
			restarted.ServeHTTP(rw, r)
			return
		}
		if bytes.Contains(body, []byte(`"pwd"`)) {
			lookedUp.Store(true)
		}
		git.ServeHTTP(rw, r)
	}))
	a := workingIn(Start(t, Edit(t, gitFile(t, service.key()), "    floor: [publish]\n    lookup: {action: git.pwd", "    lookup: {action: git.pwd")), "a")
	Equal(t, "code", a.Await(a.Propose("git.tag", `{}`).TraceID, action.Denied).Error.Code, "session.lost")
	Equal(t, "pushes", u.pushes(), "")
}

func TestSessionEndsWhenIdleOrWithItsDelegation(t *testing.T) {
	t.Parallel()
	u, keys := newGitChild(t)
	w := Start(t, gitFile(t, keys))
	waiting, idle, done := workingIn(w, "waiting"), workingIn(w, "idle"), workingIn(w, "done")
	push := holdPush(waiting)
	w.Owner.Post("/v1/delegations/"+done.Delegation+"/done", "").Want(200)
	Eventually(t, "the ended delegation's child ends", func() bool { return len(u.running()) == 2 })
	w.Clock.Advance(31 * time.Minute)
	Eventually(t, "the idle child ends", func() bool { return len(u.running()) == 1 })
	w.Owner.Answer(push, "reject").Want(200)
	Contains(t, succeed(idle, "git.pwd", `{}`).Explanation, lostWords, "idle for too long")
	Contains(t, string(succeed(waiting, "git.pwd", `{}`).Result), "in waiting")
	Equal(t, "losses", sessionLosses(w), "delegation_ended idle")
}

func TestSessionsAreBounded(t *testing.T) {
	t.Parallel()
	u, keys := newGitChild(t)
	file := gitFile(t, keys+", max_sessions: 2")
	w := Start(t, file)
	a, b := workingIn(w, "a"), workingIn(w, "b")
	succeed(a, "git.pwd", `{}`)
	c := workingIn(w, "c")
	Equal(t, "children", len(u.running()), 2)
	push := holdPush(a)
	holdPush(c)
	failure := b.Await(b.Propose("git.backup", `{}`).TraceID, action.Failed).Error
	Equal(t, "code", failure.Code, action.CodeNotDone)
	Contains(t, failure.Message, "max_sessions: 2", "raise max_sessions")

	w.Owner.Apply(w.Fill(Edit(t, file, "max_sessions: 2", "max_sessions: 3, concurrency: 5, timeout: 40s"))).Want(200)
	Contains(t, succeed(b, "git.pwd", `{}`).Explanation, "another delegation needed its place")
	w.Owner.Approve(push)
	a.Await(push, action.Succeeded)
	Equal(t, "pushes", u.pushes(), "a")

	// A burst waits its turn.
	var calls sync.WaitGroup
	for range 6 {
		agent := w.Owner.NewAgent("trusted", "{}")
		calls.Go(func() {
			if status := agent.Propose("git.backup", `{}`); status.State != action.Succeeded {
				t.Errorf("got %s: %+v", status.State, status.Error)
			}
		})
	}
	calls.Wait()
	Eventually(t, "no more children than the bound", func() bool { return len(u.running()) == 3 })
}

func TestSessionKeepsItsActionsOnItsNode(t *testing.T) {
	t.Parallel()
	u, keys := newGitChild(t)
	file := gitFile(t, keys)
	w := NewOn(t, Postgres(t)).Start(file)
	a := workingIn(w, "a")
	other := w.Run(w.Config(file))
	w.Clock.Advance(time.Minute)
	for range 5 {
		id := a.At(other.URL).Propose("git.tag", `{}`).TraceID
		w.Owner.At(other.URL).Approve(id)
		a.Await(id, action.Succeeded)
	}
	Equal(t, "pushes", u.pushes(), "a a a a a")
	Equal(t, "children", len(u.notes("pids")), 1)
}

func TestSessionOfANodeThatCrashedIsLost(t *testing.T) {
	t.Parallel()
	u, keys := newGitChild(t)
	file := gitFile(t, keys)
	w := Start(t, file)
	a := workingIn(w, "a")
	push := holdPush(a)
	// A node that is killed leaves its rows behind.
	w.SQL(`UPDATE mcp_sessions SET node = 'killed'`)
	w.Owner.Answer(push, "approve")
	Eventually(t, "the node is given up", func() bool {
		w.Clock.Advance(time.Second)
		return sessionLosses(w) != ""
	})
	awaitLoss(w, push, store.NodeStopped)
	Equal(t, "pushes", u.pushes(), "")
	Eventually(t, "the child that no row names ends", func() bool { return len(u.running()) == 0 })
	w.CheckTrail()
}

func TestSessionsOfTheFilesystemServerStartInCwd(t *testing.T) {
	t.Parallel()
	script, err := filepath.Abs("../../../../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
	Must(t, err)
	Needs(t, script, "run npm ci")
	Needs(t, "node", "install Node.js")
	dir := filepath.Join(t.TempDir(), "files")
	w := Start(t, Edit(t, gitFile(t, commandKey([]string{"node", script, "."})+fmt.Sprintf(", cwd: %q", dir)), "operation: cd", "operation: write_file"))
	a, b := w.Owner.Delegate("trusted"), w.Owner.NewAgent("trusted", "{}")
	Contains(t, a.Await(a.Propose("git.cd", `{}`).TraceID, action.Failed).Error.Message, "there is no folder "+dir, "cwd")
	Must(t, os.Mkdir(dir, 0o700))
	for name, agent := range map[string]*Agent{"a": a, "b": b} {
		succeed(agent, "git.cd", fmt.Sprintf(`{"path":%q,"content":"hello"}`, name))
		text, err := os.ReadFile(filepath.Join(dir, name))
		Must(t, err)
		Equal(t, name, string(text), "hello")
	}
}

func TestSessionAtAnOldSSEAddressSaysWhatToDo(t *testing.T) {
	t.Parallel()
	s := (&upstream{dir: t.TempDir()}).gitServer()
	old := sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return s }, nil)
	onlyGet := http.NewServeMux()
	onlyGet.Handle("GET /sse", old)
	list := func(handler http.Handler) string {
		_, err := dispatch.ListTools(t.Context(), &workspace.Connector{Name: "up", Type: workspace.MCP, URL: workspace.Value{Literal: serveUpstream(t, handler).URL + "/sse"}}, os.LookupEnv)
		return fmt.Sprint(err)
	}
	Contains(t, list(old), "HTTP+SSE", "/mcp", "mcp-remote")
	Contains(t, list(onlyGet), "HTTP+SSE", "/mcp", "mcp-remote")
	other := list(http.NotFoundHandler())
	Contains(t, other, "404")
	Lacks(t, other, "HTTP+SSE")
}
