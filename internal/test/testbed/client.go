package testbed

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// Client calls the API with one credential.
type Client struct {
	T     testing.TB
	Token string
	url   func() string
}

// Reply is a whole response. A request that failed has status 0, and its error as the body.
type Reply struct {
	t      testing.TB
	what   string
	Status int
	Header http.Header
	Body   string
}

// NewClient returns a client of the server at url.
func NewClient(t testing.TB, url, token string) *Client {
	return &Client{T: t, Token: token, url: func() string { return url }}
}

// Client returns a client of the world's server, whichever that is at the time.
func (w *World) Client(token string) *Client {
	return &Client{T: w.T, Token: token, url: func() string { return w.URL }}
}

// At returns the same caller on another node.
func (c *Client) At(url string) *Client { return NewClient(c.T, url, c.Token) }

// Do sends a request. Headers come as name, value, name, value.
func (c *Client) Do(method, path, body string, headers ...string) Reply {
	reply := Reply{t: c.T, what: method + " " + path}
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.url()+path, strings.NewReader(body))
	Must(c.T, err)
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		var text []byte
		if text, err = io.ReadAll(response.Body); err == nil {
			reply.Status, reply.Header, reply.Body = response.StatusCode, response.Header, string(text)
			return reply
		}
	}
	reply.Body = err.Error()
	return reply
}

// Get sends a GET.
func (c *Client) Get(path string) Reply { return c.Do(http.MethodGet, path, "") }

// Post sends a POST.
func (c *Client) Post(path, body string) Reply { return c.Do(http.MethodPost, path, body) }

// Want ends the test unless the reply has the status, and each of the parts in its body.
func (r Reply) Want(status int, parts ...string) Reply {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("%s: got %d, want %d: %.2000s", r.what, r.Status, status, r.Body)
	}
	Contains(r.t, r.Body, parts...)
	return r
}

// As decodes a reply that must be a 200.
func As[T any](r Reply) (value T) {
	r.t.Helper()
	Must(r.t, json.Unmarshal([]byte(r.Want(http.StatusOK).Body), &value))
	return value
}

// All follows a list's cursors to its end.
func All[T any](c *Client, path string) (items []T) {
	c.T.Helper()
	if !strings.Contains(path, "?") {
		path += "?"
	}
	for cursor := new(""); cursor != nil; {
		page := As[paging.List[T]](c.Get(path + "&cursor=" + *cursor))
		items, cursor = append(items, page.Items...), page.Next
	}
	return items
}

// SignIn signs a person in.
func (w *World) SignIn(email, workspace string) *Client {
	w.T.Helper()
	return w.Client("").SignIn(email, workspace)
}

// SignIn returns a client of the same server that is signed in as the person.
func (c *Client) SignIn(email, workspace string) *Client {
	c.T.Helper()
	body := fmt.Sprintf(`{"email":%q,"password":%q,"workspace":%q}`, email, Password, workspace)
	return c.with(As[account.Session](c.Post("/v1/signin", body)).Token)
}

func (c *Client) with(token string) *Client { return &Client{T: c.T, Token: token, url: c.url} }

// Invite adds a person and signs them in.
func (c *Client) Invite(email, role string) *Client {
	c.T.Helper()
	invited := As[account.Person](c.Post("/v1/people", fmt.Sprintf(`{"email":%q,"role":%q}`, email, role)))
	return c.with(As[account.Session](c.Post("/v1/invites/accept", fmt.Sprintf(`{"invite":%q,"password":%q}`, invited.Invite, Password))).Token)
}

// NewToken makes an API token. permissions is a JSON list.
func (c *Client) NewToken(permissions string) *Client {
	c.T.Helper()
	return c.with(As[account.Token](c.Post("/v1/tokens", `{"name":"ci","permissions":`+permissions+`}`)).Token)
}

// Apply puts a file in the place of the one in force.
func (c *Client) Apply(file string) Reply {
	c.T.Helper()
	return c.Do(http.MethodPut, "/v1/workspace", file, "If-Match", c.Get("/v1/workspace").Want(http.StatusOK).Header.Get("ETag"))
}

// Card returns a request.
func (c *Client) Card(id string) inbox.Card {
	c.T.Helper()
	return As[inbox.Card](c.Get("/v1/requests/" + id))
}

// Answer answers a request as it now stands. more is further members of the JSON body.
func (c *Client) Answer(id, answer string, more ...string) Reply {
	c.T.Helper()
	members := append([]string{fmt.Sprintf(`"answer":%q,"digest":%q`, answer, c.Card(id).Digest)}, more...)
	return c.Post("/v1/requests/"+id+"/answer", "{"+strings.Join(members, ",")+"}")
}

// Approve approves a request, which must work.
func (c *Client) Approve(id string) {
	c.T.Helper()
	c.Answer(id, "approve").Want(http.StatusOK)
}

// Story returns the events of an action's trail rows, with spaces between.
func (c *Client) Story(id string) string {
	c.T.Helper()
	var events []string
	for _, row := range All[trail.Row](c, "/v1/trail?trace_id="+id) {
		events = append(events, row.Event)
	}
	return strings.Join(events, " ")
}

// Agent holds a delegation's key.
type Agent struct {
	*Client
	Delegation string
}

// NewAgent makes a delegation. toggles is a JSON object.
func (c *Client) NewAgent(name, toggles string) *Agent {
	c.T.Helper()
	made := As[delegation.Delegation](c.Post("/v1/delegations", fmt.Sprintf(`{"agent":%q,"title":"Look after the shop","toggles":%s}`, name, toggles)))
	return &Agent{Client: c.with(made.Key), Delegation: made.ID}
}

// Delegate makes a delegation for an agent whose first run is over.
func (c *Client) Delegate(name string) *Agent {
	c.T.Helper()
	agent := c.NewAgent(name, "{}")
	agent.Propose("warm.up", "{}")
	c.Post("/v1/agents/"+name+"/end-first-run", "").Want(http.StatusOK)
	return agent
}

// At returns the same agent on another node.
func (a *Agent) At(url string) *Agent { return &Agent{a.Client.At(url), a.Delegation} }

// Send proposes under the given key. query is empty or starts with a question mark.
func (a *Agent) Send(query, key, name, parameters string) Reply {
	return a.Post("/v1/actions"+query, fmt.Sprintf(`{"action":%q,"parameters":%s,"idempotency_key":%q}`, name, parameters, key))
}

// Propose proposes under a new key, and waits for the outcome if it is permitted.
func (a *Agent) Propose(name, parameters string) action.Status {
	a.T.Helper()
	return As[action.Status](a.Send("?wait=30s", rand.Text(), name, parameters))
}

// Expect proposes, and ends the test unless the action comes back in that state for that reason.
func (a *Agent) Expect(state action.State, reason, name, parameters string) action.Status {
	a.T.Helper()
	status := a.Propose(name, parameters)
	if status.State != state || status.Reason != reason {
		a.T.Fatalf("%s %.200s: got %s by %s, want %s by %s: %s %+v", name, parameters, status.State, status.Reason, state, reason, status.Explanation, status.Error)
	}
	return status
}

// Status returns an action as it stands.
func (a *Agent) Status(id string) action.Status {
	a.T.Helper()
	return As[action.Status](a.Get("/v1/actions/" + id))
}

// Await ends the test unless the action ends in that state.
func (a *Agent) Await(id string, state action.State) action.Status {
	a.T.Helper()
	status := As[action.Status](a.Get("/v1/actions/" + id + "?wait=30s"))
	if status.State != state {
		a.T.Fatalf("the action ended %s, want %s: %+v", status.State, state, status.Error)
	}
	return status
}

// Approved proposes an action, has the owner approve it, and waits for it to end in the given state.
func (w *World) Approved(agent *Agent, state action.State, name, parameters string) action.Status {
	w.T.Helper()
	id := agent.Propose(name, parameters).TraceID
	w.Owner.Approve(id)
	return agent.Await(id, state)
}

// Ended is [Agent.Await] as the owner sees it.
func (w *World) Ended(id string, state action.State) (card inbox.Card) {
	w.T.Helper()
	Eventually(w.T, "the action is "+string(state), func() bool {
		card = As[inbox.Card](w.Owner.Get("/v1/trail/actions/" + id))
		return card.State == state
	})
	return card
}
