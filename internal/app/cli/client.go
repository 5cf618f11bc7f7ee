package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/base/paging"
)

// replyPatience outlasts the server's longest wait, and its verifying of a long trail.
const replyPatience = 10 * time.Minute

// client calls one server with one credential.
type client struct {
	url, credential string
	// ifUnknown says what to do when the server does not know the credential.
	ifUnknown string
	http      *http.Client
}

func newClient(url, credential, ifUnknown string) *client {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: replyPatience,
	}
	// A redirect would carry a password or a token to an address that the user did not name.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client{url, credential, ifUnknown, &http.Client{Transport: transport, CheckRedirect: stay}}
}

// route is a method and a path with its query.
type route struct{ method, path string }

// to reads a pattern such as "POST /v1/tasks/%s/done". Each name stays one segment, whatever it holds.
func to(pattern string, names ...string) route {
	method, path, _ := strings.Cut(pattern, " ")
	segments := make([]any, len(names))
	for i, name := range names {
		segments[i] = strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
	}
	return route{method, fmt.Sprintf(path, segments...)}
}

// send makes one request, and turns anything but success into an error. The caller closes the reply's body.
func (c *client) send(ctx context.Context, r route, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, r.method, c.url+r.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	maps.Copy(request.Header, header)
	if c.credential != "" {
		request.Header.Set("Authorization", "Bearer "+c.credential)
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, c.unanswered(r, errors.Unwrap(err))
	}
	if reply.StatusCode/100 != 2 {
		defer func() { _ = reply.Body.Close() }()
		return nil, c.refusal(reply)
	}
	return reply, nil
}

func (c *client) unanswered(r route, err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return fmt.Errorf("cannot reach a server at %s: %w\nstart one with `countersign serve`, or set %s to where it is", c.url, failure.Err, envURL)
	}
	advice := "check the address and the server's log, then try again"
	if r.method != http.MethodGet {
		advice = "it may have acted all the same, so look before you try again"
	}
	return fmt.Errorf("no whole answer from %s: %w\n%s", c.url, err, advice)
}

// refusal rebuilds the server's own error from its reply.
func (c *client) refusal(reply *http.Response) error {
	var problem httpapi.Problem
	err := json.UnmarshalRead(io.LimitReader(reply.Body, 1<<20), &problem, jsontext.AllowInvalidUTF8(true))
	kind, ours := strings.CutPrefix(problem.Type, httpapi.ProblemPrefix)
	if err != nil || !ours {
		return c.stranger(reply.Status)
	}
	refusal := fault.New(fault.Kind(kind), "%s", problem.Detail)
	if refusal.Kind == fault.Unauthenticated && c.ifUnknown != "" {
		return fmt.Errorf("%w\n%s", refusal, c.ifUnknown)
	}
	return refusal
}

func (c *client) stranger(answer string) error {
	return fmt.Errorf("%s does not answer as Countersign does (%s)\ncheck the address, and any proxy in front of the server", c.url, answer)
}

// call sends body as JSON, unless it is nil, and reads the reply as an Out.
func call[Out any](ctx context.Context, c *client, r route, body any) (out Out, err error) {
	var text []byte
	if body != nil {
		if text, err = json.Marshal(body); err != nil {
			return out, fmt.Errorf("cannot send this: %w\ngive text in UTF-8", err)
		}
	}
	return exchange[Out](ctx, c, r, nil, text)
}

// exchange is call for a body that is bytes already.
func exchange[Out any](ctx context.Context, c *client, r route, header http.Header, body []byte) (out Out, err error) {
	reply, err := c.send(ctx, r, header, body)
	if err != nil {
		return out, err
	}
	defer func() { _ = reply.Body.Close() }()
	if _, empty := any(out).(nothing); empty && reply.StatusCode == http.StatusNoContent {
		return out, nil
	}
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		return out, c.unanswered(r, err)
	}
	if err := json.Unmarshal(text, &out, jsontext.AllowInvalidUTF8(true)); err != nil {
		return out, c.stranger(err.Error())
	}
	return out, nil
}

// listAll follows a list's cursors to its end.
func listAll[T any](ctx context.Context, c *client, path string) ([]T, error) {
	return list[T](ctx, c, path, url.Values{}, 0)
}

// list follows a list's cursors until it has most items; 0 is no limit.
func list[T any](ctx context.Context, c *client, path string, query url.Values, most int) ([]T, error) {
	var items []T
	for {
		if most > 0 {
			query.Set("limit", strconv.Itoa(min(most-len(items), paging.MaxLimit)))
		}
		page, err := call[paging.List[T]](ctx, c, route{http.MethodGet, path + "?" + query.Encode()}, nil)
		if err != nil {
			return nil, err
		}
		if page.Items == nil {
			return nil, c.stranger("a list with no items field")
		}
		if items = append(items, page.Items...); page.Next == nil || most > 0 && len(items) >= most {
			return items, nil
		}
		if *page.Next == query.Get("cursor") {
			return nil, c.stranger("the same page twice")
		}
		query.Set("cursor", *page.Next)
	}
}

// advise adds what to do next to one kind of refusal.
func advise(err error, kind fault.Kind, advice string) error {
	if fault.Is(err, kind) {
		return fmt.Errorf("%w\n%s", err, advice)
	}
	return err
}
