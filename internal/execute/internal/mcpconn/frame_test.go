package mcpconn

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

var unpaced = throttle{rate.NewLimiter(rate.Inf, 0)}

// serving returns a connector to a server that answers each method with a result.
func serving(t *testing.T, result func(method string) string) *Upstream {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked message
		_ = json.UnmarshalRead(r.Body, &asked)
		answer := `{"supportedVersions":["` + statelessVersion + `"]}`
		if asked.Method != "server/discover" {
			answer = result(asked.Method)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprintf(w, "data: {\"result\":%s,\"id\":%s}\n\n", answer, []byte(asked.ID))
	}))
	t.Cleanup(server.Close)
	u, err := New(Config{URL: server.URL, Memory: connector.NewMemory().Share()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(u.Close)
	return u
}

func TestAResultThatCannotBeReadStillSaysHowTheCallEnded(t *testing.T) {
	deep := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for result, want := range map[string]string{
		`{"content":` + deep(200) + `}`:                             "done: the action was done, but its result was not kept: it is nested deeper than 128",
		`{"content":` + deep(9999) + `}`:                            "done: the action was done, but its result was not kept: it is nested too deeply",
		`{"content":` + deep(99_999) + `,"isError":true}`:           "tool_error: the tool reported an error (its result was not kept",
		`{"content":[{"n":NaN}]}`:                                   "done: the action was done, but its result was not kept",
		`{` + strings.Repeat(`"k":[0],`, 20_000) + `"x":[NaN]}`:     "unknown: ",
		`{"content":[{"text":"no"},{"text":"way"}],"isError":true}`: "tool_error: no\nway",
	} {
		answer := serving(t, func(string) string { return result }).Do(t.Context(), connector.Call{Operation: "t", Parameters: jsontext.Value(`{}`)})
		if got := fmt.Sprint(answer.Outcome, ": ", answer.Message); !strings.HasPrefix(got, want) {
			t.Errorf("%.40s: got %s, want %s", result, got, want)
		}
	}
}

func TestAListOfToolsHasLimits(t *testing.T) {
	for want, list := range map[string]string{
		"10000 tools":        `{"tools":[` + strings.Repeat(`{"name":"t"},`, maxTools) + `{}]}`,
		"over 500000 values": `{"tools":[` + strings.Repeat(`0,`, maxAnswerValues) + `0]}`,
		"deeper than 128":    `{"tools":[{"inputSchema":` + strings.Repeat(`{"properties":{"p":`, 4000) + `{}` + strings.Repeat(`}}`, 4000) + `}]}`,
	} {
		if _, err := serving(t, func(string) string { return list }).List(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestReadsAtOnceShareOneListing(t *testing.T) {
	var listings atomic.Int32
	u := serving(t, func(method string) string {
		if method == "tools/list" {
			listings.Add(1)
		}
		return `{"tools":[]}`
	})
	call := connector.Call{Operation: "t", Parameters: jsontext.Value(`{}`), Check: &connector.HintCheck{Allows: func(action.ReadOnlyHint) bool { return true }}}
	u.Do(t.Context(), call)
	u.slots[""].current.changes.Add(1)
	var all sync.WaitGroup
	for range 32 {
		all.Go(func() { u.Do(t.Context(), call) })
	}
	if all.Wait(); listings.Load() < 2 || listings.Load() > 4 {
		t.Errorf("%d listings for 32 reads", listings.Load())
	}
}

func TestWhatAnswersNoRequestIsCounted(t *testing.T) {
	link := &httpLink{throttle: throttle{rate.NewLimiter(1, 1<<30)}, notified: func(string) {}}
	stream := strings.Repeat(": comment\ndata: {\"method\":\"notifications/message\"}\n\n", 1000)
	if _, err := link.readEvents(t.Context(), strings.NewReader(stream), 1, &position{}); err == nil {
		t.Fatal("it found a reply")
	}
	if counted := 1<<30 - link.throttle.limiter.Tokens(); counted < 1000*messageCost {
		t.Errorf("counted %.0f bytes", counted)
	}
}

// FuzzOutline holds a message's outline against the whole message.
func FuzzOutline(f *testing.F) {
	f.Add([]byte(`{"result":{"content":[{"text":"a\"}"}], "isError":true},"id":7}`), uint8(3))
	f.Add([]byte(`{"id":1,"method":"ping"}]]{`), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		var skimmed outline
		for rest := data; len(rest) > 0; rest = rest[min(int(step)+1, len(rest)):] {
			skimmed.add(rest[:min(int(step)+1, len(rest))])
		}
		if len(skimmed.data) > min(len(data), maxOutlineBytes) {
			t.Fatalf("an outline of %d bytes", len(skimmed.data))
		}
		var whole, brief message
		if len(data) > outlineStringBytes || json.Unmarshal(data, &whole, lenient) != nil {
			return
		}
		if err := json.Unmarshal(skimmed.data, &brief, lenient); err != nil || brief.replyTo() != whole.replyTo() || brief.Method != whole.Method {
			t.Fatalf("%s became %s: %v", data, skimmed.data, err)
		}
	})
}

// FuzzEvents holds the reader of server-sent events, with a buffer that splits lines, against a plain one.
func FuzzEvents(f *testing.F) {
	f.Add([]byte("id: 1\r\nretry: 5\ndata: {\"id\":1,\ndata:\"result\":{\"a long line\":true}}\n\n: comment\n\ndata"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var want, got []byte
		for line := range bytes.Lines(stream) {
			if data, is := bytes.CutPrefix(bytes.TrimRight(line, "\r\n"), []byte("data:")); is {
				want = append(want, bytes.TrimPrefix(data, []byte(" "))...)
			}
		}
		lines := bufio.NewReaderSize(bytes.NewReader(stream), 16)
		for err := error(nil); err != io.EOF; { //nolint:errorlint // a reader returns it bare
			var event *frame
			event, err = readEvent(lines, &position{}, unpaced)
			data, _ := event.whole.Load(t.Context(), nil)
			got = append(got, data...)
			if m, ok := event.message(); ok {
				answerResult(m.load(t.Context(), nil), connector.Call{})
				mirrorOf(m.Result)
			}
			event.discard()
		}
		// Where a buffer ends between them, a line keeps the CR before its LF, which is white space to JSON.
		if strip := strings.NewReplacer("\r", "").Replace; strip(string(got)) != strip(string(want)) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
