package connector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxMessageBytes is how much of a service's error is passed on. It is far more than is shown, because a message is
// scrubbed before it is clipped.
const MaxMessageBytes = 64 << 10

// maxRetryAfter keeps an absurd Retry-After from overflowing.
const maxRetryAfter = 365 * 24 * time.Hour

// Send makes the request once, and answers as its status says.
func (t *Transport) Send(request *http.Request) Answer {
	response, err := t.RoundTrip(request)
	if err != nil {
		return AnswerError(err)
	}
	defer func() { _ = response.Body.Close() }()
	return AnswerResponse(response)
}

// Refuse answers a call that cannot be sent as it stands.
func Refuse(cause error) Answer {
	return Answer{Outcome: Refused, Message: "nothing was sent: " + cause.Error()}
}

// DoneUnkept answers a call that had its effect, but whose result cannot be kept.
func DoneUnkept(cause error) Answer {
	return Answer{Outcome: Done, Message: "the action was done, but its result was not kept: " + cause.Error()}
}

// AnswerError answers for a request through a [Transport] that got no response.
func AnswerError(err error) Answer {
	unsent := NothingSent(err)
	// A client's error quotes the URL, which can hold a credential.
	if located := (*url.Error)(nil); errors.As(err, &located) {
		err = located.Err
	}
	switch {
	case unsent:
		return Answer{Outcome: NotDone, Message: "the service could not be reached, and nothing was sent: " + err.Error()}
	case errors.Is(err, context.DeadlineExceeded):
		return Answer{Outcome: Unknown, Message: "the request was sent, but no reply came within the connector's timeout"}
	default:
		return Answer{Outcome: Unknown, Message: "the request was sent, but no reply came: " + err.Error()}
	}
}

// AnswerResponse reads a response into an answer. The caller closes the body.
func AnswerResponse(response *http.Response) Answer {
	outcome := statusOutcome(response.StatusCode)
	if outcome == Done {
		result, err := readResult(response)
		if err != nil {
			return DoneUnkept(err)
		}
		return Answer{Outcome: Done, Result: result}
	}
	message := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
	if response.StatusCode/100 == 3 {
		message += " (redirects are not followed: set the connector's url to the final address)"
	}
	// The status decides; whatever part of the body arrives only explains it.
	body, _ := io.ReadAll(io.LimitReader(response.Body, MaxMessageBytes))
	if body = bytes.TrimSpace(body); len(body) > 0 {
		message += ": " + string(body)
	}
	return Answer{Outcome: outcome, Message: Text(message), RetryAfter: RetryAfter(response.Header, time.Now())}
}

// Text makes a service's words fit to store: UTF-8 with no NUL, and no more than [MaxMessageBytes] of them.
func Text(message string) string {
	message = strings.ToValidUTF8(strings.ReplaceAll(message, "\x00", ""), "\ufffd")
	return strings.ToValidUTF8(message[:min(len(message), MaxMessageBytes)], "")
}

// statusOutcome says what an HTTP status tells about the effect.
func statusOutcome(status int) Outcome {
	switch {
	case status/100 == 2:
		return Done
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		return NotDone
	case status/100 == 3, status/100 == 4:
		return Refused
	default:
		return Unknown
	}
}

// RetryAfter reads that header, in seconds or as a date. It returns 0 where there is none to obey.
func RetryAfter(header http.Header, now time.Time) time.Duration {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is by the service's clock, which need not agree with ours.
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}

// ErrTooLarge is why a result over [MaxResultBytes] is not kept.
var ErrTooLarge = fmt.Errorf("it is over %d MiB; ask for less at a time", MaxResultBytes>>20)

func readResult(response *http.Response) (jsontext.Value, error) {
	if response.ContentLength > MaxResultBytes {
		return nil, ErrTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxResultBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the reply was cut off (%w)", err)
	case len(body) > MaxResultBytes:
		return nil, ErrTooLarge
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	contentType := strings.ToLower(response.Header.Get("Content-Type"))
	switch {
	case len(body) == 0:
		return nil, nil
	case jsontext.Value(body).IsValid():
		return body, nil
	case !utf8.Valid(body) && !strings.HasPrefix(contentType, "text/") && !strings.Contains(contentType, "json"):
		return nil, errors.New("it is neither JSON nor text")
	}
	// The only error is for bytes that are not UTF-8, and those are replaced.
	quoted, _ := jsontext.AppendQuote(nil, body)
	if len(quoted) > MaxResultBytes {
		return nil, ErrTooLarge
	}
	return quoted, nil
}
