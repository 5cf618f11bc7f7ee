package pages_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/html"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// visitor is a client with cookies and no script. It follows no redirect by itself.
type visitor struct {
	t      testing.TB
	origin string
	client *http.Client
}

type reply struct {
	t      testing.TB
	what   string
	status int
	header http.Header
	body   string
}

func newVisitor(t testing.TB, origin string) *visitor {
	jar, err := cookiejar.New(nil)
	Must(t, err)
	return &visitor{t, origin, &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
}

// visitorOf has a client's credential in its session cookie.
func visitorOf(w *World, person *Client) *visitor {
	v := newVisitor(w.T, w.URL)
	origin, err := url.Parse(w.URL)
	Must(w.T, err)
	v.client.Jar.SetCookies(origin, []*http.Cookie{{Name: sessionCookie, Value: person.Token}})
	return v
}

// send takes headers as name, value, name, value.
func (v *visitor) send(method, path string, form url.Values, headers ...string) reply {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.origin+path, strings.NewReader(form.Encode()))
	Must(v.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.client.Do(request)
	Must(v.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	Must(v.t, err)
	return reply{v.t, method + " " + path, response.StatusCode, response.Header, string(body)}
}

func (v *visitor) get(path string) reply {
	v.t.Helper()
	return v.send(http.MethodGet, path, nil)
}

func (v *visitor) post(path string, form url.Values, headers ...string) reply {
	v.t.Helper()
	return v.send(http.MethodPost, path, form, headers...)
}

// submit sends a form, and follows it to the page that it leads to.
func (v *visitor) submit(path string, form url.Values, headers ...string) reply {
	v.t.Helper()
	page := v.get(v.post(path, form, headers...).location())
	for page.status == http.StatusSeeOther {
		page = v.get(page.location())
	}
	return page
}

func (r reply) want(status int) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s: got %d, want %d: %.2000s", r.what, r.status, status, r.body)
	}
	return r
}

// location is where a redirect leads.
func (r reply) location() string {
	r.t.Helper()
	return r.want(http.StatusSeeOther).header.Get("Location")
}

// elements returns the attributes of each element.
func (r reply) elements() (list []map[string]string) {
	page, err := html.Parse(strings.NewReader(r.body))
	Must(r.t, err)
	for node := range page.Descendants() {
		attributes := map[string]string{}
		for _, attribute := range node.Attr {
			attributes[attribute.Key] = attribute.Val
		}
		list = append(list, attributes)
	}
	return list
}

// links lists every address in the page, those of forms too.
func (r reply) links() (list []string) {
	for _, element := range r.elements() {
		for _, name := range []string{"href", "src", "action", "formaction", "data-live", "data-here", "data-open"} {
			if link, _, _ := strings.Cut(element[name], "#"); link != "" {
				list = append(list, link)
			}
		}
	}
	return list
}

// form is the page's hidden fields, and more as name, value, name, value.
func (r reply) form(more ...string) url.Values {
	form := url.Values{}
	for _, element := range r.elements() {
		if element["type"] == "hidden" {
			form.Set(element["name"], element["value"])
		}
	}
	for i := 0; i < len(more); i += 2 {
		form.Set(more[i], more[i+1])
	}
	return form
}

func signInForm(next string) url.Values {
	return url.Values{"email": {OwnerEmail}, "password": {Password}, "next": {next}}
}

func trailRows(w *World) string { return w.Values(`SELECT COUNT(*) FROM trail`)[0] }

// between returns the part of a page from one text to the next of another, which leaves out the banner.
func (r reply) between(from, to string) string {
	r.t.Helper()
	_, rest, found := strings.Cut(r.want(http.StatusOK).body, from)
	Equal(r.t, r.what+" has "+from, found, true)
	part, _, _ := strings.Cut(rest, to)
	return part
}
