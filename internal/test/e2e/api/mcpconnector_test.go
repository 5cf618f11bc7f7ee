//go:build unix

package api_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func script(do, text string) string { return fmt.Sprintf(`{"do":%q,"text":%q}`, do, text) }

func callUpstream(agent *Agent, state action.State, parameters string) action.Status {
	agent.T.Helper()
	return agent.Await(agent.Propose("up.write", parameters).TraceID, state)
}

func TestUpstreamBytesPassUnchanged(t *testing.T) {
	overEveryWire(t, func(t *testing.T, u *upstream, keys string) {
		w := Start(t, upstreamFile(t, keys))
		agent := w.Owner.Delegate("trusted")
		const parameters = `{"id":9007199254740993,"price":1.50,"tag":"<é>"}`
		direct := callUpstream(agent, action.Succeeded, parameters).TraceID
		held := agent.Expect(action.Held, "floor.publish", "up.publish", parameters).TraceID
		w.Owner.Get("/v1/requests/"+held).Want(200, "9007199254740993")
		Equal(t, "calls before approval", len(u.notes("calls")), 1)
		w.Owner.Approve(held)
		for i, id := range []string{direct, held} {
			Equal(t, "result", string(agent.Await(id, action.Succeeded).Result), awkwardResult)
			Contains(t, u.notes("calls")[i], `"arguments":`+parameters, `"countersign/idempotency_key":"`+id+`"`)
		}
	})
}

func TestUpstreamAnswers(t *testing.T) {
	overEveryWire(t, func(t *testing.T, u *upstream, keys string) {
		agent := Start(t, upstreamFile(t, keys)).Owner.Delegate("trusted")
		const failure = `{"isError":true,"content":[{"type":"text","text":"no such file"}],"n":9007199254740993}`
		for _, c := range []struct {
			do, text        string
			state           action.State
			message, result string
		}{
			{"result", failure, action.Failed, "no such file", failure},
			{"error", `{"code":-32602,"message":"unknown tool"}`, action.Failed, "unknown tool", ""},
			{"error", `{"code":-32602,"message":"Output validation error"}`, action.Unknown, "Output validation", ""},
			{"error", `{"code":-32603,"message":"oops"}`, action.Unknown, "oops", ""},
			{"result", `{"resultType":"input_required","inputRequests":{"a":{"method":"elicitation/create"}}}`, action.Failed, "asked for input", ""},
			{"result", `{"resultType":"task","taskId":"1"}`, action.Unknown, "unfinished", ""},
			{"result", `null`, action.Unknown, "not a tool's result", ""},
			{"die", "", action.Unknown, "no reply came", ""},
			{"result", `{"text":"\ud83d"}`, action.Succeeded, "", "{\"text\":\"\ufffd\"}"},
		} {
			before := len(u.notes("calls"))
			status := callUpstream(agent, c.state, script(c.do, c.text))
			Equal(t, c.text+": calls", len(u.notes("calls"))-before, 1)
			Equal(t, c.text+": result", string(status.Result), cmp.Or(c.result, "null"))
			if c.message != "" {
				Contains(t, status.Error.Message, c.message)
			}
		}
		for _, method := range []string{"elicitation/create", "sampling/createMessage", "roots/list"} {
			Contains(t, string(callUpstream(agent, action.Succeeded, script("ask", method)).Result), "-32601")
		}
		Contains(t, string(callUpstream(agent, action.Succeeded, script("ask", "ping")).Result), `\"result\":{}`)
	})
}

func TestUpstreamResultsOfAnySize(t *testing.T) {
	overEveryWire(t, func(t *testing.T, _ *upstream, keys string) {
		agent := Start(t, upstreamFile(t, keys)).Owner.Delegate("trusted")
		Equal(t, "bytes of 5 MB", len(callUpstream(agent, action.Succeeded, `{"do":"large","size":5000000}`).Result), 5000000+len(textResult("")))
		Equal(t, "the result of 9 MB", string(callUpstream(agent, action.Succeeded, `{"do":"large","size":9000000}`).Result), "null")
		callUpstream(agent, action.Failed, `{"do":"large","size":9000000,"text":",\"isError\":true"}`)
	})
}

func TestUpstreamCallsAtOnceGetTheirOwnResults(t *testing.T) {
	overEveryWire(t, func(t *testing.T, u *upstream, keys string) {
		agent := Start(t, upstreamFile(t, keys)).Owner.Delegate("trusted")
		var calls sync.WaitGroup
		for i := range 20 {
			calls.Go(func() {
				want := textResult(fmt.Sprint(i))
				if got := agent.Propose("up.write", script("result", want)); string(got.Result) != want {
					t.Errorf("got %s (%+v), want %s", got.Result, got.Error, want)
				}
			})
		}
		calls.Wait()
		if started := len(u.notes("pids")); started > 1 {
			t.Errorf("%d children were started", started)
		}
	})
}

func TestUpstreamThatNeverAnswersIsUnknown(t *testing.T) {
	overEveryWire(t, func(t *testing.T, u *upstream, keys string) {
		agent := Start(t, upstreamFile(t, keys+", timeout: 3s")).Owner.Delegate("trusted")
		Contains(t, callUpstream(agent, action.Unknown, script("hang", "")).Error.Message, "timeout")
		Equal(t, "calls", len(u.notes("calls")), 1)
		if !u.stateless {
			Eventually(t, "the call is cancelled", func() bool { return slices.Contains(u.notes("notifications"), "notifications/cancelled") })
		}
		callUpstream(agent, action.Succeeded, `{}`)
	})
}

func TestUpstreamOverHTTPDownAtStartThenRestartedDuringAHold(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	service := serveUpstream(t, http.HandlerFunc(HangUp))
	w := Start(t, upstreamFile(t, service.key()+", session: shared"))
	agent := w.Owner.Delegate("trusted")
	Equal(t, "code", callUpstream(agent, action.Failed, `{}`).Error.Code, action.CodeNotDone)
	Equal(t, "another connector", agent.Propose("orders.get", order).State, action.Succeeded)

	// An expired session, then an upgrade to the other generation, then a downgrade.
	for i, stateless := range []bool{false, false, true, false} {
		id := agent.Propose("up.publish", fmt.Sprintf(`{"region":"r%d"}`, i)).TraceID
		service.restart(u.sdkHandler(stateless))
		w.Owner.Approve(id)
		agent.Await(id, action.Succeeded)
		Equal(t, "calls", len(u.notes("calls")), i+1)
	}
}

func TestUpstreamStreamIsResumedWithoutASecondCall(t *testing.T) {
	t.Parallel()
	u := &upstream{dir: t.TempDir()}
	rest := make(chan string, 1)
	service := serveUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(message string) { _, _ = fmt.Fprintf(w, "data: %s\n\n", message) }
		switch {
		case r.Header.Get("Authorization") != "Bearer "+ShopSecret:
			w.WriteHeader(http.StatusUnauthorized)
		case r.Header.Get("Last-Event-Id") == "e1":
			send(<-rest)
		case strings.Contains(string(body), "tools/call"):
			u.answer(body, func(message string) { rest <- message }, nil)
			_, _ = io.WriteString(w, "id: e1\nretry: 1\ndata:\n\n")
		default:
			u.answer(body, send, nil)
		}
	}))
	agent := Start(t, upstreamFile(t, service.key()+", headers: {Authorization: {env: SHOP_AUTHORIZATION}}")).Owner.Delegate("trusted")
	Equal(t, "result", string(callUpstream(agent, action.Succeeded, `{}`).Result), awkwardResult)
	Equal(t, "calls", len(u.notes("calls")), 1)
}

func TestUpstreamOfTheOfficialSDKAndItsChanges(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]string{"stdio": "2025-11-25", "session": "2025-11-25", "stateless": "2026-07-28"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := &upstream{dir: t.TempDir()}
			keys := commandKey(u.command("sdk"))
			if name != "stdio" {
				keys = serveUpstream(t, u.sdkHandler(name == "stateless")).key()
			}
			w := Start(t, Edit(t, upstreamFile(t, keys), "operation: tool0, risk: write}",
				"operation: tool0, risk: write, schema: {type: object, properties: {region: {maxLength: 9, type: string}}}}"))
			agent := w.Owner.Delegate("trusted")
			Contains(t, string(callUpstream(agent, action.Succeeded, `{"region":"Zürich"}`).Result), "Zürich")
			Equal(t, "versions of the calls", strings.Join(u.notes("calls"), " "), version)
			for _, step := range []struct {
				change, words string
				insights      int
			}{
				{`{"type":"integer"}`, "no longer matches the schema of up.write", 1},
				{`{}`, "no longer has the tool tool0", 2},
				{`{"type":"string"}`, "", 0},
			} {
				Equal(t, "the change", agent.Propose("up.other", step.change).State, action.Succeeded)
				Eventually(t, "insights follow "+step.change, func() bool {
					insights := All[store.Insight](w.Owner, "/v1/insights")
					return len(insights) == step.insights && !slices.ContainsFunc(insights, func(i store.Insight) bool {
						return i.Kind != store.ConnectorChanged || !strings.Contains(i.Message, step.words)
					})
				})
			}
			w.CheckTrail()
		})
	}
}

func TestUpstreamIsHeldAgainstTheFileWhenASessionStarts(t *testing.T) {
	overEveryWire(t, func(t *testing.T, _ *upstream, keys string) {
		w := Start(t, Edit(t, upstreamFile(t, keys), "tool100", "tool101", "risk: write}", "risk: write, schema: "+awkwardSchema+"}"))
		callUpstream(w.Owner.Delegate("trusted"), action.Succeeded, `{}`)
		Eventually(t, "an insight", func() bool { return insightKinds(w) != "" })
		Equal(t, "insights", insightKinds(w), "connector.changed")
		w.Owner.Get("/v1/insights").Want(200, "tool101", "up.other")
	})
}
