package httpconn_test

import (
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/execute/internal/httpconn"
	"github.com/countersign-gate/countersign/internal/execute/secret"
)

func TestMain(m *testing.M) {
	// A default: -rapid.seed on the command line still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const authorization = "Bearer s3cret/token"

type doFunc func(operation, parameters string) connector.Answer

func connect(t testing.TB, base string, handler http.HandlerFunc) doFunc {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	api, err := httpconn.New(httpconn.Config{URL: server.URL + base, Headers: map[string]string{"authorization": authorization}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(api.Close)
	return func(operation, parameters string) connector.Answer {
		return api.Do(t.Context(), connector.Call{TraceID: "trace-1", Operation: operation, Parameters: jsontext.Value(parameters)})
	}
}

type received struct {
	*http.Request
	body string
}

func recording(t *testing.T, base string) (doFunc, chan received) {
	requests := make(chan received, 100)
	return connect(t, base, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- received{r, string(body)}
	}), requests
}

func TestWhatGoesOnTheWire(t *testing.T) {
	do, requests := recording(t, "/v1/?tenant=a%20b")
	for _, c := range []struct{ operation, parameters, target, body string }{
		{"GET /orders/{id}", `{"id":9007199254740993}`, "/v1/orders/9007199254740993?tenant=a%20b", ""},
		{"GET /o/{id}", `{"id":"../a/b?c#d%2F:e"}`, "/v1/o/..%2Fa%2Fb%3Fc%23d%252F%3Ae?tenant=a%20b", ""},
		{"GET /größe|/{id}", `{"id":"a/b"}`, "/v1/gr%C3%B6%C3%9Fe%7C/a%2Fb?tenant=a%20b", ""},
		{"GET /o/{a}/{a}.json", `{"a":"{b}","b":true}`, "/v1/o/%7Bb%7D/%7Bb%7D.json?tenant=a%20b&b=true", ""},
		{
			"GET /o?kind=x", `{"a&b":"c=d e","f":{"g":1},"n":1.50,"no":null,"none":[],"t":["x",2]}`,
			"/v1/o?tenant=a%20b&kind=x&a%26b=c%3Dd%20e&f=%7B%22g%22%3A1%7D&n=1.50&t=x&t=2", "",
		},
		{"DELETE /o/{id}", `{"hard":true,"id":"7"}`, "/v1/o/7?tenant=a%20b&hard=true", ""},
		{"POST /o", `{"a":"<é>","n":1.10}`, "/v1/o?tenant=a%20b", `{"a":"<é>","n":1.10}`},
		{"PATCH /o/{id}", `{"a\n":1e2,"id":"7","z":{"id":null}}`, "/v1/o/7?tenant=a%20b", `{"a\n":1e2,"z":{"id":null}}`},
		{"PUT /o/{id}:pay", `{"id":"7"}`, "/v1/o/7:pay?tenant=a%20b", `{}`},
	} {
		if answer := do(c.operation, c.parameters); answer.Outcome != connector.Done {
			t.Fatalf("%s: %+v", c.operation, answer)
		}
		got := <-requests
		if !strings.HasPrefix(c.operation, got.Method+" ") || got.RequestURI != c.target || got.body != c.body {
			t.Errorf("%+v: got %s %s %s", c, got.Method, got.RequestURI, got.body)
		}
		if got.Header.Get("Idempotency-Key") != "trace-1" || got.Header.Get("Authorization") != authorization ||
			(got.Header.Get("Content-Type") == "application/json") != (c.body != "") || got.TransferEncoding != nil {
			t.Errorf("%s: headers %v", c.operation, got.Header)
		}
	}
}

func TestAnyTextStaysInItsPlace(t *testing.T) {
	do, requests := recording(t, "")
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.StringMatching(`[./%2eF?#;&=\\ {}]{1,8}`), rapid.StringN(1, 20, -1)).
			Filter(func(s string) bool { return s != "." && s != ".." }).Draw(t, "text")
		parameters, err := json.Marshal(map[string]string{"id": text, "q": text})
		if err != nil {
			t.Fatal(err)
		}
		if answer := do("GET /a/{id}/b", string(parameters)); answer.Outcome != connector.Done {
			t.Fatalf("%+v", answer)
		}
		got := <-requests
		path, _, _ := strings.Cut(got.RequestURI, "?")
		if strings.Count(path, "/") != 3 || got.URL.Path != "/a/"+text+"/b" || got.URL.Query().Encode() != (url.Values{"q": {text}}).Encode() {
			t.Fatalf("%q went as %s", text, got.RequestURI)
		}
	})
}

func TestRefusedBeforeSending(t *testing.T) {
	do, requests := recording(t, "?tenant_id=acme")
	for _, c := range [][3]string{
		{"GET /o/{id}", `{}`, "missing"},
		{"GET /o/{id}", `{"id":""}`, "another path"},
		{"GET /o/{id}", `{"id":"."}`, "another path"},
		{"POST /o/{id}", `{"id":"\u002e."}`, "another path"},
		{"GET /o/{id}", `{"id":null}`, "not a string"},
		{"GET /o/{id}", `{"id":["a"]}`, "not a string"},
		{"GET /o", `{"tenant_id":"other"}`, "fixed"},
		{"GET /o", `{"Tenant.ID":"other"}`, "fixed"},
		{"GET /o", `{"tenant_id[0]":"other"}`, "fixed"},
		{"GET /o?kind=a", `{"kind":"b"}`, "fixed"},
		{"DELETE /o", `{"ids":[]}`, "more than was meant"},
		{"DELETE /o", `{"ids":null}`, "more than was meant"},
		{"GET /o", `[]`, "not a JSON object"},
		{"GET /o", `{"a":`, "not valid JSON"},
		{"GET o", `{}`, "METHOD"},
		{"FETCH /o", `{}`, "METHOD"},
		{"GET /o/{id", `{"id":1}`, "braces"},
		{"GET /o?a={id}", `{"id":1}`, "only the path"},
		{"GET /100%", `{}`, "percent-encode"},
	} {
		if got := do(c[0], c[1]); got.Outcome != connector.Refused || !strings.Contains(got.Message, c[2]) {
			t.Errorf("%v: got %+v", c, got)
		}
	}
	if len(requests) != 0 {
		t.Errorf("%d requests were sent", len(requests))
	}
}

func TestStatuses(t *testing.T) {
	var requests atomic.Int64
	do := connect(t, "", func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/200")
		w.Header().Set("Retry-After", "3")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, `{"error":"no stock"}`)
	})
	for want, statuses := range map[connector.Outcome][]string{
		connector.Done:    {"200", "201", "204"},
		connector.Refused: {"307", "400", "401", "404", "409", "422"},
		connector.NotDone: {"408", "429", "503"},
		connector.Unknown: {"301", "303", "500", "502", "504", "600"},
	} {
		for _, status := range statuses {
			got := do("POST /"+status, `{}`)
			explained := strings.Contains(got.Message, "HTTP "+status) && strings.HasSuffix(got.Message, `{"error":"no stock"}`) &&
				got.RetryAfter == 3*time.Second && got.Result == nil
			if got.Outcome != want || explained == (want == connector.Done) || requests.Swap(0) != 1 {
				t.Errorf("%s: got %+v", status, got)
			}
		}
	}
}

func TestResults(t *testing.T) {
	largest := `"` + strings.Repeat("x", connector.MaxResultBytes-2) + `"`
	for name, c := range map[string]struct{ body, contentType, length, result, message string }{
		"JSON":          {body: "{ \"b\": 9007199254740993, \"a\": 1.10 }\n", result: "{ \"b\": 9007199254740993, \"a\": 1.10 }\n"},
		"marked JSON":   {body: "\ufeff[1]", result: "[1]"},
		"text":          {body: "all \"good\"\n", result: `"all \"good\"\n"`},
		"Latin-1":       {body: "caf\xe9", contentType: "text/plain", result: "\"caf\ufffd\""},
		"a key twice":   {body: `{"a":1,"a":2}`, result: `"{\"a\":1,\"a\":2}"`},
		"empty":         {},
		"binary":        {body: "\x89PNG", contentType: "image/png", message: "neither JSON nor text"},
		"at the limit":  {body: largest, result: largest},
		"over":          {body: largest + " ", message: "over 8 MiB"},
		"over as JSON":  {body: strings.Repeat("\x01", 2<<20), message: "over 8 MiB"},
		"declared over": {body: "1", length: "9000000", message: "over 8 MiB"},
		"cut off":       {body: "12", length: "4", message: "cut off"},
	} {
		t.Run(name, func(t *testing.T) {
			got := connect(t, "", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", c.contentType)
				if c.length != "" {
					w.Header().Set("Content-Length", c.length)
				}
				_, _ = io.WriteString(w, c.body)
			})("GET /", `{}`)
			if got.Outcome != connector.Done || string(got.Result) != c.result || (got.Result == nil) != (c.result == "") ||
				!strings.Contains(got.Message, c.message) || (got.Message == "") != (c.message == "") {
				t.Errorf("outcome %d, result %.80s, message %q", got.Outcome, got.Result, got.Message)
			}
		})
	}
}

func TestALostReplyIsOneRequestAndQuotesNoURL(t *testing.T) {
	var effects atomic.Int64
	do := connect(t, "?key=s3cret", func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refunds" {
			effects.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	do("GET /warm-up", `{}`)
	if got := do("POST /refunds", `{}`); got.Outcome != connector.Unknown || effects.Load() != 1 || strings.Contains(got.Message, "s3cret") {
		t.Errorf("%d effects, %+v", effects.Load(), got)
	}
}

func TestAnEchoedSecretArrivesWholeSoThatItCanBeScrubbed(t *testing.T) {
	got := connect(t, "", func(w http.ResponseWriter, r *http.Request) {
		padding := strings.Repeat("\x00é", 15_000)
		http.Error(w, padding+url.QueryEscape(r.Header.Get("Authorization"))+padding, http.StatusUnauthorized)
	})("GET /", `{}`)
	keeper := secret.NewKeeper(os.LookupEnv)
	keeper.Remember(authorization)
	scrubbed := keeper.Scrub(got.Message)
	if !strings.Contains(scrubbed, "é[redacted]é") || strings.Contains(scrubbed, "s3cret") || len(got.Message) > connector.MaxMessageBytes {
		t.Errorf("%d bytes: %s", len(got.Message), strings.ReplaceAll(scrubbed, "é", ""))
	}
}

func TestNewRefusesWithoutQuotingSecrets(t *testing.T) {
	const base = "http://127.0.0.1"
	for _, c := range []struct {
		config httpconn.Config
		want   string
	}{
		{httpconn.Config{URL: "shop.example/s3cret"}, "https://host"},
		{httpconn.Config{URL: base + ":s3cret"}, "https://host"},
		{httpconn.Config{URL: "http://ann:s3cret@127.0.0.1"}, "Authorization"},
		{httpconn.Config{URL: base + "?s3cret=%"}, "percent-encode"},
		{httpconn.Config{URL: base, Headers: map[string]string{"X-Key": "s3cret\r\nA: b"}}, "one line"},
	} {
		if _, err := httpconn.New(c.config); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%+v: got %v", c.config, err)
		}
	}
}

func BenchmarkDo(b *testing.B) {
	do := connect(b, "", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"ok":true}`) })
	b.SetParallelism(16)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if got := do("POST /orders/{id}/notes", `{"id":7,"text":"shipped"}`); got.Outcome != connector.Done {
				b.Error(got.Message)
			}
		}
	})
}
