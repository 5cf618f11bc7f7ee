package demo_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/app/demo"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const notRun = "This action has not reached a connector."

func TestTheDemo(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	links, stopped := make(chan string, 1), make(chan error, 1)
	go func() {
		stopped <- demo.Run(ctx, "127.0.0.1:0", slog.New(slog.DiscardHandler), func(link string) { links <- link })
	}()
	var link string
	select {
	case link = <-links:
	case err := <-stopped:
		t.Fatal(err)
	}
	defer func() {
		stop()
		Must(t, <-stopped)
	}()
	jar, err := cookiejar.New(nil)
	Must(t, err)
	browser := &http.Client{Jar: jar}
	site, _, _ := strings.Cut(link, "/demo")
	visit := func(path string, form url.Values) string {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, site+path, strings.NewReader(form.Encode()))
		Must(t, err)
		if form != nil {
			request.Method = http.MethodPost
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		response, err := browser.Do(request)
		Must(t, err)
		defer func() { _ = response.Body.Close() }()
		page, err := io.ReadAll(response.Body)
		Must(t, err)
		return string(page)
	}
	Contains(t, visit("/demo?pass=guess", nil), "not the link")
	Contains(t, visit("/playground", nil), "Sign in")

	inbox := visit(strings.TrimPrefix(link, site), nil)
	Contains(t, inbox, "First message", "Moves money", "Not its own record", "Changes permissions", "Widens access", "Signs or buys",
		"Publishes", "Another workspace", "First run", "To-do")
	csrf := regexp.MustCompile(`name="csrf" value="([^"]+)"`).FindStringSubmatch(inbox)[1]
	card := func(title string) string {
		row := regexp.MustCompile(`(?s)href="(/inbox/[^"?]+)[^<]*(?:<span[^>]*>\s*)*<bdi>` + title).FindStringSubmatch(inbox)
		Equal(t, title+" is in the Inbox", row != nil, true)
		return row[1]
	}
	Contains(t, visit(card("Refund order A-1001"), nil), "The record as it stands", "Ann Okafor", "Trail jacket")
	Contains(t, visit(card("Change the address"), nil), "<del><bdi>3 Quay Street, Duluth", "<ins><bdi>18 Harbour Lane, Duluth")
	Contains(t, visit("/policy/shadow", nil), "Unfamiliar carriers", "held 2 proposals")

	for fault, want := range map[string][]string{
		"It times out":            {"engine.timeout"},
		"It gives an error":       {"engine.error", "answered 500"},
		"Its result is undefined": {"engine.error", "the rule is undefined"},
		"It cannot be reached":    {"engine.unreachable"},
	} {
		page := visit("/playground", url.Values{"csrf": {csrf}, "scenario": {fault}})
		Contains(t, page, append(want, "Denied", notRun, ": Proposed", "stand-in")...)
		Lacks(t, page, "Sent to the service")
	}
	// These also show that the engine is back.
	for scenario, want := range map[string][]string{
		"A permit": {"Permitted", "Ann Okafor"},
		"A hold":   {"floor.money", notRun},
		"A deny":   {"deny.boundary", notRun},
		"A refund of an order that does not exist": {"Denied", "invalid.lookup", notRun},
		"A service that fails three times":         {"Failed", "after 3 attempts"},
		"A service that refuses":                   {"Failed", "after 1 attempt.", "postcode"},
		"A lost reply":                             {"Outcome unknown", "after 1 attempt."},
	} {
		Contains(t, visit("/playground", url.Values{"csrf": {csrf}, "scenario": {scenario}}), want...)
	}
	own := url.Values{"csrf": {csrf}, "agent": {"support"}, "action": {"messaging.send"}, "parameters": {"{"}}
	Contains(t, visit("/playground", own), "not valid JSON")
	own.Set("parameters", `{"to":"bo@acme.example","subject":"Café","body":"1 = 1, naïvely"}`)
	page := visit("/playground", own)
	Contains(t, page, "The mailbox got “Café” for bo@acme.example", "<bdi>1 = 1, naïvely")

	row := regexp.MustCompile(`<option value="(\d+)"`).FindStringSubmatch(page)[1]
	Contains(t, visit("/playground?forge="+row, nil), "rows verify", "broken at row "+row+",")
}
