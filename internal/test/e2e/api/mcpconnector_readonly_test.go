//go:build unix

package api_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/importer"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	saysReadOnly = `,"annotations":{"readOnlyHint":true}`
	saysItWrites = `,"annotations":{"readOnlyHint":false}`
	saysNothing  = ""
	toolChanged  = "floor.tool_changed"
)

// hintedServer is an MCP server with the one tool peek, which announces no changes.
type hintedServer struct {
	url         string
	annotations atomic.Value
	calls       atomic.Int64
	// onCall, if it holds a function, runs in place of the next reply.
	onCall atomic.Pointer[func()]
}

func (h *hintedServer) tool() string {
	return fmt.Sprintf(`{"name":"peek","inputSchema":{"type":"object"}%s}`, h.annotations.Load())
}

func serveHinted(t *testing.T, annotations string) *hintedServer {
	h := &hintedServer{}
	h.annotations.Store(annotations)
	h.url = serveUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m struct {
			ID     jsontext.Value `json:"id"`
			Method string         `json:"method"`
		}
		_ = json.UnmarshalRead(r.Body, &m)
		result := map[string]string{"server/discover": `{"supportedVersions":["2026-07-28"]}`, "tools/list": `{"tools":[` + h.tool() + `]}`}[m.Method]
		if m.Method == "tools/call" {
			h.calls.Add(1)
			if instead := h.onCall.Swap(nil); instead != nil {
				(*instead)()
				panic(http.ErrAbortHandler)
			}
			result = textResult("seen")
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":`+string(m.ID)+`,"result":`+result+`}`)
	})).URL
	return h
}

func (h *hintedServer) handWritten(t *testing.T) string {
	return Edit(t, File, "connectors:\n", "connectors:\n  up: {type: mcp, backoff: 1ms, url: "+h.url+"}\n", "\nactions:\n", `
actions:
  api.peek: {connector: up, operation: peek, risk: read}
  notes.checked: {connector: shop, operation: POST /notes, risk: write, lookup: {action: api.peek, optional: true}}
`)
}

func (h *hintedServer) imported(t *testing.T) string {
	folder := importFolder(t)
	_, err := folder.Connect(importer.Connection{URL: h.url})
	Must(t, err)
	result, err := folder.MCP("any", []jsontext.Value{jsontext.Value(h.tool())})
	Must(t, err)
	return importingWorkspace + string(result.Writes[0].New)
}

func readOnlyInsights(w *World) (ids []string) {
	for _, insight := range All[store.Insight](w.Owner, "/v1/insights") {
		if insight.Kind == store.ConnectorChanged && strings.Contains(insight.Message, "read-only") {
			ids = append(ids, insight.ID)
		}
	}
	return ids
}

func TestAToolThatIsNoLongerReadOnlyWaitsForAPerson(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		up := serveHinted(t, saysReadOnly)
		file := Edit(t, up.imported(t), "{id: acme}", "{id: acme, shadow: true}")
		up.annotations.Store(saysItWrites)
		w := NewOn(t, db).Start(file)
		agent, admin := w.Owner.Delegate("clerk"), w.Owner.Invite("ad@acme.example", "admin")

		first := agent.Expect(action.Held, "policy.read", "api.peek", `{}`)
		Contains(t, first.Explanation, toolChanged)
		Equal(t, "the card's reason", w.Owner.Card(first.TraceID).Reason, toolChanged)
		w.Restart(file)
		elsewhere := agent
		if sqldb.IsPostgres(db) {
			elsewhere = agent.At(w.Run(w.Config()).URL)
		}
		second := elsewhere.Expect(action.Held, toolChanged, "api.peek", `{}`)
		w.Owner.Post("/v1/explain", `{"agent":"clerk","action":"api.peek","parameters":{}}`).Want(200, toolChanged)
		w.Owner.Post("/v1/backtest", file).Want(200, `"changed":0`)
		Equal(t, "calls", up.calls.Load(), 0)

		admin.Approve(first.TraceID)
		agent.Await(first.TraceID, action.Succeeded)
		checkedReceipt(w, first.TraceID)
		agent.Expect(action.Held, toolChanged, "api.peek", `{}`)
		Equal(t, "insights", len(readOnlyInsights(w)), 1)
		dismiss := "/v1/insights/" + readOnlyInsights(w)[0]
		admin.Do(http.MethodDelete, dismiss, "").Want(403, "operator")
		w.Owner.Do(http.MethodDelete, dismiss, "").Want(204)

		admin.Approve(second.TraceID)
		agent.Await(second.TraceID, action.Succeeded)
		w.Restart(file)
		agent.Expect(action.Succeeded, "policy.read", "api.peek", `{}`)
		Equal(t, "insights", len(readOnlyInsights(w)), 0)
		Equal(t, "calls", up.calls.Load(), 3)
	})
}

func TestWhatCountsAsNoLongerReadOnly(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		imported, listed bool
		before, after    string
		want             action.State
	}{
		"imported, and the hint is gone":         {true, false, saysReadOnly, saysNothing, action.Held},
		"imported, and as it was":                {true, false, saysReadOnly, saysReadOnly, action.Succeeded},
		"imported unmarked, and lowered by hand": {true, false, saysNothing, saysNothing, action.Succeeded},
		"listed, and the hint is gone":           {false, true, saysReadOnly, saysNothing, action.Held},
		"never marked":                           {false, true, saysNothing, saysNothing, action.Succeeded},
		"written by hand against the hint":       {false, false, saysItWrites, saysItWrites, action.Held},
	} {
		t.Run(name, func(t *testing.T) {
			up := serveHinted(t, c.before)
			file, name := up.handWritten(t), "trusted"
			if c.imported {
				file, name = strings.Replace(up.imported(t), "risk: destructive", "risk: read", 1), "clerk"
			}
			w := Start(t, file)
			agent := w.Owner.Delegate(name)
			if c.listed {
				agent.Expect(action.Succeeded, "policy.read", "api.peek", `{}`)
			}
			// Import's notes are comments, which anyone who edits the file can drop.
			bare, _, _ := strings.Cut(file, "# What import last saw")
			w.Owner.Apply(w.Fill(bare) + "\n# edited\n").Want(200)
			up.annotations.Store(c.after)
			w.Restart()
			agent.Expect(c.want, "policy.read", "api.peek", `{}`)
		})
	}
}

func TestAChangedToolMakesNoLookupUntilItIsReclassified(t *testing.T) {
	t.Parallel()
	up := serveHinted(t, saysItWrites)
	w := Start(t, up.handWritten(t))
	agent := w.Owner.Delegate("trusted")
	for range 2 {
		agent.Expect(action.Denied, "invalid.lookup", "notes.checked", note)
	}
	// Neither the server's word nor a new name ends the hold.
	up.annotations.Store(saysReadOnly)
	w.Restart(strings.ReplaceAll(up.handWritten(t), "api.peek", "api.look"))
	agent.Expect(action.Held, toolChanged, "api.look", `{}`)
	Equal(t, "calls", up.calls.Load(), 0)

	w.Owner.Apply(w.Fill(Edit(t, up.handWritten(t), "peek, risk: read", "peek, risk: write", ", lookup: {action: api.peek, optional: true}", ""))).Want(200)
	Equal(t, "insights", len(readOnlyInsights(w)), 0)
	agent.Expect(action.Succeeded, "policy.write", "api.peek", `{}`)
}

func TestAChangedToolIsNotTriedAgainLikeARead(t *testing.T) {
	t.Parallel()
	up := serveHinted(t, saysReadOnly)
	w := Start(t, up.handWritten(t))
	agent, other := w.Owner.Delegate("trusted"), w.Owner.NewAgent("trusted", "{}")
	var held string
	up.onCall.Store(new(func() {
		// Another delegation's session sees the change while this call is under way.
		up.annotations.Store(saysItWrites)
		held = other.Propose("api.peek", `{}`).TraceID
	}))
	id := agent.Expect(action.Unknown, "policy.read", "api.peek", `{}`).TraceID
	Equal(t, "the dead letter", All[inbox.Card](w.Owner, "/v1/dead-letter")[0].MayHaveRun, true)
	w.Owner.Post("/v1/dead-letter/"+id+"/retry", "").Want(409, "accept_duplicate")
	Equal(t, "calls", up.calls.Load(), 1)
	w.Owner.Post("/v1/dead-letter/"+id+"/retry", `{"accept_duplicate":true}`).Want(200)
	agent.Await(id, action.Succeeded)
	checkedReceipt(w, id)

	up.onCall.Store(new(func() {}))
	w.Owner.Approve(held)
	other.Await(held, action.Unknown)
	Equal(t, "calls", up.calls.Load(), 3)
}
