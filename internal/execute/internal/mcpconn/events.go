package mcpconn

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

const (
	minResumeDelay = 50 * time.Millisecond
	// lineCost is what a line without data counts for, beside its length.
	lineCost = 64
	// streamEndTimeout is how long a stream may stay open after its reply before its connection is given up.
	streamEndTimeout = 20 * time.Millisecond
)

var errStreamEnded = errors.New("the server closed the stream")

// position says where and when a stream of server-sent events can be resumed.
type position struct {
	lastEvent string
	retry     time.Duration
}

// awaitReply reads a request's stream. A server may close that early and have the rest fetched, which does not send
// the request again.
func (l *httpLink) awaitReply(ctx context.Context, stream io.ReadCloser, r request) (message, error) {
	var at position
	for {
		reply, err := l.readEvents(ctx, stream, r.ID, &at)
		if err == nil {
			// Reading to the end lets the connection be used again.
			giveUp := time.AfterFunc(streamEndTimeout, func() { _ = stream.Close() })
			_, _ = io.Copy(io.Discard, stream)
			giveUp.Stop()
		}
		_ = stream.Close()
		if err == nil || at.lastEvent == "" || r.version == statelessVersion {
			return reply, err
		}
		if !pause(ctx, max(at.retry, minResumeDelay)) {
			return message{}, ctx.Err()
		}
		// The call has been sent, so a failure here must not look like a failure to send it.
		if stream, _ = l.openStream(ctx, at); stream == nil {
			return message{}, err
		}
	}
}

func (l *httpLink) openStream(ctx context.Context, at position) (io.ReadCloser, error) {
	header := http.Header{"Accept": {"text/event-stream"}}
	if at.lastEvent != "" {
		header.Set("Last-Event-Id", at.lastEvent)
	}
	response, err := l.do(ctx, http.MethodGet, header, nil, connector.Call{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	if !isStream(response) {
		_ = response.Body.Close()
		return nil, errors.New("the server offers no stream")
	}
	return response.Body, nil
}

// readEvents deals with what a stream brings, until the reply to the request id or the end. With id 0 it awaits none.
func (l *httpLink) readEvents(ctx context.Context, stream io.Reader, id int64, at *position) (message, error) {
	lines := bufio.NewReader(stream)
	for {
		event, err := readEvent(lines, at, l.throttle)
		switch m, ok := event.message(); {
		case !ok:
		case id != 0 && m.replyTo() == id:
			return m, nil
		case m.Method != "" && m.ID != nil:
			l.sendBestEffort(ctx, http.MethodPost, m.declined())
		case m.Method != "":
			l.notified(m.Method)
		}
		if event.discard(); errors.Is(err, io.EOF) {
			return message{}, errStreamEnded
		} else if err != nil {
			return message{}, err
		}
	}
}

// readEvent returns the data up to the next blank line. Its lines are joined with nothing between, which JSON allows.
func readEvent(lines *bufio.Reader, at *position, throttle throttle) (*frame, error) {
	data := frame{throttle: throttle}
	for next := *at; ; {
		var field string
		started, blank := false, false
		err := readLine(lines, func(piece []byte) {
			if !started {
				name, value, _ := bytes.Cut(piece, []byte(":"))
				started, blank, field, piece = true, len(piece) == 0, string(name), bytes.TrimPrefix(value, []byte(" "))
			}
			if field != "data" || len(piece) == 0 {
				throttle.count(len(piece) + lineCost)
			}
			switch field {
			case "data":
				_, _ = data.Write(piece)
			case "id":
				next.lastEvent = string(piece)
			case "retry":
				millis, _ := strconv.ParseUint(string(piece), 10, 31)
				next.retry = time.Duration(millis) * time.Millisecond
			}
		})
		if err != nil {
			return &data, err
		}
		if blank {
			*at = next
			return &data, nil
		}
	}
}

// pause reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool { return !within(d, ctx.Done()) }
