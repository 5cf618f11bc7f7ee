package connector_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

func answerTo(call connector.Call, status int, header http.Header, body string) connector.Answer {
	return connector.AnswerResponse(&http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body))}, call)
}

func TestWhatAStatusSaysOfTheEffect(t *testing.T) {
	const done, refused, notDone, unknown = connector.Done, connector.Refused, connector.NotDone, connector.Unknown
	for _, c := range []struct {
		statuses                    []int
		write, withRetryAfter, read connector.Outcome
	}{
		{[]int{200, 201, 202, 204, 207}, done, done, done},
		{[]int{300, 301, 302, 303, 304}, unknown, unknown, refused},
		{[]int{307, 308, 400, 401, 404, 409, 422}, refused, refused, refused},
		{[]int{421, 425, 429}, notDone, notDone, notDone},
		{[]int{408, 503}, unknown, notDone, notDone},
		{[]int{101, 499, 500, 502, 504, 600}, unknown, unknown, unknown},
	} {
		for _, status := range c.statuses {
			check := func(what string, call connector.Call, retryAfter string, want connector.Outcome) {
				if got := answerTo(call, status, http.Header{"Retry-After": {retryAfter}}, "").Outcome; got != want {
					t.Errorf("%d to %s, Retry-After %q: got %s, want %s", status, what, retryAfter, got, want)
				}
			}
			for _, invalid := range []string{"", "soon", "-1", "1.5"} {
				check("a write", connector.Call{}, invalid, c.write)
			}
			for _, valid := range []string{"0", "7", "Sun, 06 Nov 1994 08:49:37 GMT"} {
				check("a write", connector.Call{}, valid, c.withRetryAfter)
			}
			check("a read", connector.Call{ReadOnly: true}, "", c.read)
			check("a write that vouches for another", connector.Call{NotDone: []int{507}}, "", c.write)
			if status >= 400 {
				check("a write that vouches for it", connector.Call{NotDone: []int{status}}, "", notDone)
			}
		}
	}
}

func TestRetryAfter(t *testing.T) {
	now := time.Now()
	in := func(d time.Duration) string { return now.Add(d).UTC().Format(http.TimeFormat) }
	for _, c := range []struct {
		value, date string
		want        time.Duration
	}{
		{"7", "", 7 * time.Second},
		{in(time.Hour + time.Second), in(time.Hour), time.Second},
		{in(400 * 24 * time.Hour), "", 365 * 24 * time.Hour},
		{"99999999999999999999999", "", 365 * 24 * time.Hour},
		{in(-time.Minute), "", 0}, {"", "", 0}, {"-1", "", 0}, {"soon", "", 0},
	} {
		if got := answerTo(connector.Call{}, 429, http.Header{"Retry-After": {c.value}, "Date": {c.date}}, "").RetryAfter; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAReplyIsReadInItsCharset(t *testing.T) {
	for _, c := range []struct{ contentType, body, want string }{
		{"text/plain; charset=ISO-8859-1", "caf\xe9", `"café"`},
		{`text/csv; charset="Shift_JIS"`, "\x93\xfa\x96\x7b", `"日本"`},
		{"application/xml; charset=windows-1252", "<p>\x805</p>", `"<p>€5</p>"`},
		{"application/json; charset=windows-1252", "{\"name\":\"Ren\xe9\"}", `{"name":"René"}`},
		{"application/json; charset=utf-16", "\xfe\xff\x00[\x001\x00]", `[1]`},
		{"application/json; charset=ISO-8859-1", `{"name":"René"}`, `{"name":"René"}`},
		{"text/plain; charset=no-such", "café", `"café"`},
		{"text/plain; charset=iso-2022-kr", "plain", `"plain"`},
		{"image/png; charset=ISO-8859-1", "\x89PNG", ""},
	} {
		if got := answerTo(connector.Call{}, 200, http.Header{"Content-Type": {c.contentType}}, c.body); string(got.Result) != c.want {
			t.Errorf("%s: got %s, want %s", c.contentType, got.Result, c.want)
		}
	}
	if got := answerTo(connector.Call{}, 400, http.Header{"Content-Type": {"text/plain; charset=latin1"}}, "ung\xfcltig"); !strings.HasSuffix(got.Message, "ungültig") {
		t.Errorf("an error: got %q", got.Message)
	}
}
