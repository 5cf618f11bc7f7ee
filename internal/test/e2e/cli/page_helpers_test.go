package cli_test

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"runtime"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

var (
	savedToken  = regexp.MustCompile(`"token":"(\w+)"`)
	hiddenInput = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)"`)
	markup      = regexp.MustCompile(`(\s|<[^>]*>)+`)
)

// page PATH [FILE] prints, on one line, the text of a page as the signed-in person sees it. With FILE it first sends
// that as the source of the page's form.
func page(ts *testscript.TestScript, _ bool, args []string) {
	login := "config/countersign/login.json"
	if runtime.GOOS == "darwin" {
		login = "Library/Application Support/countersign/login.json"
	}
	fetch := func(method string, form url.Values) string {
		request, err := http.NewRequestWithContext(context.Background(), method, ts.Getenv("COUNTERSIGN_URL")+args[0], strings.NewReader(form.Encode()))
		ts.Check(err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		request.AddCookie(&http.Cookie{Name: "countersign_session", Value: savedToken.FindStringSubmatch(ts.ReadFile(login))[1]})
		reply, err := http.DefaultClient.Do(request)
		ts.Check(err)
		defer func() { _ = reply.Body.Close() }()
		body, err := io.ReadAll(reply.Body)
		ts.Check(err)
		return string(body)
	}
	body := fetch(http.MethodGet, nil)
	if len(args) > 1 {
		form := url.Values{"source": {ts.ReadFile(args[1])}}
		for _, input := range hiddenInput.FindAllStringSubmatch(body, -1) {
			form.Set(input[1], html.UnescapeString(input[2]))
		}
		body = fetch(http.MethodPost, form)
	}
	_, err := fmt.Fprintln(ts.Stdout(), html.UnescapeString(markup.ReplaceAllString(body, " ")))
	ts.Check(err)
}
