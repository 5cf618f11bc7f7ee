package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// floodPause follows each call of a flood, which ignores Retry-After. Without it the generator would take the server's cores.
const floodPause = 250 * time.Millisecond

// flood is one way of overloading the gate, repeated on many connections.
type flood struct {
	name        string
	connections int
	// call returns the reply's status, or 0 if it did not wait for one.
	call func(context.Context) (int, error)
	// want is the status of a call that the server takes on. It may always answer 429 or 503 instead.
	want int

	statuses   map[int]int
	unexpected error
}

func (f *flood) run(ctx context.Context) {
	var (
		all sync.WaitGroup
		mu  sync.Mutex
	)
	f.statuses = map[int]int{}
	for range f.connections {
		all.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(floodPause) {
				// A server that refuses a large body may close the connection before all of it is sent.
				status, _ := f.call(ctx)
				mu.Lock()
				f.statuses[status]++
				if !slices.Contains([]int{f.want, 0, http.StatusTooManyRequests, http.StatusServiceUnavailable}, status) {
					f.unexpected = fmt.Errorf("%s: got %d", f.name, status)
				}
				mu.Unlock()
			}
		})
	}
	all.Wait()
	if f.statuses[f.want] == 0 {
		f.unexpected = fmt.Errorf("%s: no call got %d", f.name, f.want)
	}
}

func (s *scene) floods() []*flood {
	const ok = http.StatusOK
	propose := func(key, action, parameters string) func(context.Context) (int, error) {
		return s.send(key, "POST", "/v1/actions", proposalOf(action, parameters))
	}
	filter := `{"filter":` + strings.Repeat(`{"op":"and","of":[`, 24) + `{"field":1}` + strings.Repeat(`]}`, 24) + `}`
	letter := `{"text":"` + strings.Repeat("{name}", 30_000) + `","name":"` + strings.Repeat("x", 180_000) + `"}`
	cards := `{"cards":` + listOf(50_000, `"4242424%09d"`) + `}`
	objects := `{"items":` + listOf(75_000, `{"a":%d}`) + `}`
	tool := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"notes_add","arguments":` + objects + `}}`
	return []*flood{
		{name: "reads with a sensitive parameter and a 1 MB result", connections: 64, want: ok, call: propose(s.keys["reader"], "records.get", `{"secret":"4242424242424242"}`)},
		{name: "mails to 75,000 recipients, out of scope", connections: 16, want: ok, call: propose(s.keys["outsider"], "mail.send", `{"to":`+listOf(75_000, `"%d@b.co"`)+`}`)},
		{name: "50,000 sensitive values", connections: 4, want: ok, call: propose(s.keys["lister"], "cards.check", cards)},
		{name: "the same in another workspace", connections: 4, want: ok, call: propose(s.otherKey, "cards.check", cards)},
		{name: "a filter 24 deep with a wrong leaf, by a stopped agent", connections: 8, want: ok, call: propose(s.keys["stopped"], "records.search", filter)},
		{name: "the same in scope", connections: 8, want: ok, call: propose(s.keys["searcher"], "records.search", filter)},
		{name: "a summary that would be 5 GB", connections: 8, want: ok, call: propose(s.keys["templater"], "letters.write", letter)},
		{name: "a file whose aliases expand to a million subschemas", connections: 1, want: http.StatusBadRequest, call: s.send(s.owner, "POST", "/v1/backtest", s.aliasedFile())},
		{name: "the card of a mail to 5,000", connections: 2, want: ok, call: s.send(s.owner, "GET", "/v1/requests/"+s.mail, "")},
		{name: "1 MiB proposals of small objects", connections: 100, want: ok, call: propose(s.keys["bulky"], "notes.add", objects)},
		{name: "the same through /mcp", connections: 16, want: ok, call: s.send(s.keys["assistant"], "POST", "/mcp", tool)},
		{name: "unread polls of an 8 MB result", connections: 132, call: s.abandon(s.keys["poller"], "GET", "/v1/actions/"+s.dump, "", time.Hour)},
		{name: "1 MB requests", connections: 4, want: ok, call: propose(s.keys["asker"], "records.delete", megabyte)},
		{name: "lists of 1,000 of them", connections: 2, want: ok, call: s.send(s.owner, "GET", "/v1/requests?limit=1000", "")},
		{name: "exports with payloads", connections: 1, want: ok, call: s.send(s.owner, "GET", "/v1/trail/export?payloads=true", "")},
		{name: "1 MB proposals by a stopped agent", connections: 16, want: ok, call: propose(s.keys["stopped"], "notes.add", megabyte)},
		{name: "abandoned sign-ins", connections: 200, call: s.abandon("", "POST", "/v1/signin", `{"email":"KEY@acme.example","password":"wrong guess","workspace":"acme"}`, 750*time.Millisecond)},
		{name: "replies of 9,999 nested lists", connections: 8, want: ok, call: propose(s.keys["nester"], "records.nested", "{}")},
	}
}

// aliasedFile is the workspace's file with one more action, whose schema grows tenfold with each line.
func (s *scene) aliasedFile() string {
	schema := "  aliased:\n    connector: service\n    operation: POST /aliased\n    risk: write\n    schema:\n      allOf:\n      - &a0 {type: object}\n"
	for i := range 6 {
		schema += fmt.Sprintf("      - &a%d {allOf: [%s]}\n", i+1, strings.TrimSuffix(strings.Repeat(fmt.Sprintf("*a%d,", i), 10), ","))
	}
	return strings.Replace(s.file, "\nactions:\n", "\nactions:\n"+schema, 1)
}

// send makes a call and reads the reply. KEY in the body becomes a new random text each time.
func (s *scene) send(credential, method, path, body string) func(context.Context) (int, error) {
	before, after, hasKey := strings.Cut(body, "KEY")
	return func(ctx context.Context) (int, error) {
		key := ""
		if hasKey {
			key = rand.Text()
		}
		request, err := http.NewRequestWithContext(ctx, method, "http://"+s.address+path,
			io.MultiReader(strings.NewReader(before+key), strings.NewReader(after)))
		if err != nil {
			return 0, err
		}
		if request.ContentLength = int64(len(before) + len(key) + len(after)); body == "" {
			request.Body = nil
		}
		request.Header.Set("Authorization", "Bearer "+credential)
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Accept", "application/json, text/event-stream")
		response, err := client.Do(request)
		if err != nil {
			return 0, err
		}
		defer func() { _ = response.Body.Close() }()
		_, err = io.Copy(io.Discard, response.Body)
		return response.StatusCode, err
	}
}

// abandon makes a call, reads nothing, and hangs up after a while.
func (s *scene) abandon(credential, method, path, body string, after time.Duration) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
		if err != nil {
			return 0, err
		}
		defer func() { _ = conn.Close() }()
		body := strings.Replace(body, "KEY", rand.Text(), 1)
		_, err = fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
			method, path, s.address, credential, len(body), body)
		select {
		case <-ctx.Done():
		case <-time.After(after):
		}
		return 0, err
	}
}
