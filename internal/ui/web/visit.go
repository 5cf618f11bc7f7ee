package web

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/ui/forms"
)

var (
	errNoPage = fault.New(fault.NotFound, "there is no such page")
	errForged = fault.New(fault.Forbidden, "this form did not come from this site, so nothing was done: reload the page, and try again")
)

// Visit is one request. Person is set unless the page is open to anyone.
type Visit struct {
	Person  identity.Person
	Writer  http.ResponseWriter
	Request *http.Request

	site    *Site
	session string
	origin  forms.Origin
	// at takes the place of the page that a form came from, where the form leads to another.
	at string
	// result takes the reply while a form is carried out.
	result *result
	// draft is filled into the page.
	draft *draft
}

// Handle adds a page for signed-in people. Anything but a GET is a form, which must hold the template "form". It then
// takes effect once, cannot undo a change that its page did not show, and comes back as typed if handle refuses it.
func (s *Site) Handle(pattern string, handle func(*Visit) error) {
	s.handleSignedIn(pattern, func(v *Visit) error {
		if v.isForm() {
			return v.runOnce(handle)
		}
		return v.show(handle)
	})
}

// handleEveryTime is Handle for a form that does no harm twice, and must never be taken for a repeat.
func (s *Site) handleEveryTime(pattern string, handle func(*Visit) error) {
	s.handleSignedIn(pattern, func(v *Visit) error { return v.deliver(v.runForm(handle), "") })
}

func (s *Site) handleSignedIn(pattern string, handle func(*Visit) error) {
	s.HandleOpen(pattern, func(v *Visit) error {
		signedIn, err := v.identify()
		switch {
		case err != nil:
			return err
		case !signedIn && v.isForm():
			return v.keepUntilSignIn()
		case !signedIn:
			return v.Redirect(signInPath(localPath(v.Request.URL.RequestURI())), "")
		case v.isForm():
			if err := v.readForm(maxFormBytes); err != nil {
				return err
			}
			if !v.fromThisSession() {
				return v.keepFromEarlierSession()
			}
		}
		return handle(v)
	})
}

func (v *Visit) identify() (signedIn bool, err error) {
	v.Person, err = v.site.Accounts.Person(v.Context(), v.session)
	if fault.Is(err, fault.Unauthenticated) || fault.Is(err, fault.Forbidden) {
		return false, nil
	}
	if err == nil {
		err = httpapi.Admit(v.Context(), capacity.Pages, v.Person)
	}
	return err == nil, err
}

// HandleOpen adds a page that needs no sign-in.
func (s *Site) HandleOpen(pattern string, handle func(*Visit) error) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v := &Visit{Writer: w, Request: r, site: s, session: s.readCookie(r, sessionCookie)}
		var err error = errForged
		if s.origins.Check(r) == nil {
			err = handle(v)
		}
		if err != nil {
			v.fail(err)
		}
	})
}

func (v *Visit) isForm() bool {
	return v.Request.Method != http.MethodGet && v.Request.Method != http.MethodHead
}

// Context is the request's.
func (v *Visit) Context() context.Context { return v.Request.Context() }

// Query returns a field of the URL.
func (v *Visit) Query(name string) string { return v.Request.URL.Query().Get(name) }

func (v *Visit) id() string { return v.Request.PathValue("id") }

// pageBytes ends a page of cards early. It is less than the API's, since markup is many times longer.
const pageBytes = 1 << 20

func (v *Visit) page(size int) paging.Query {
	return paging.Query{Limit: size, Bytes: pageBytes, Cursor: v.hereURL().Query().Get("cursor")}
}

// here is the page to come back to: this one, or for a form the one that it was on.
func (v *Visit) here() string { return v.hereURL().RequestURI() }

func (v *Visit) hereURL() *url.URL {
	path := v.Request.URL.RequestURI()
	if v.at != "" {
		path = v.at
	} else if v.isForm() {
		path = v.Form("back")
	}
	here, _ := url.Parse(localPath(path))
	if query := here.Query(); query.Has(resultParameter) || query.Has(draftParameter) {
		query.Del(resultParameter)
		query.Del(draftParameter)
		here.RawQuery = query.Encode()
	}
	return here
}

// localPath keeps a redirect on this site, and under its sub-path.
func localPath(path string) string {
	parsed, err := url.Parse(path)
	if err != nil || strings.Contains(parsed.Path, "/..") || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") || strings.Contains(path, `\`) {
		return "/inbox"
	}
	return path
}

func withParameter(path, name, value string) string {
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	return path + separator + name + "=" + url.QueryEscape(value)
}

func signInPath(next string) string { return withParameter("/signin", "next", next) }

// Redirect goes to a path of the site, and has it show a message unless that is empty.
func (v *Visit) Redirect(path, message string) error { return v.redirect(path, flash{Text: message}) }

func (v *Visit) redirect(path string, message flash) error {
	if v.result != nil {
		v.result.Path, v.result.Flash = path, message
		return nil
	}
	if message.Text != "" {
		v.site.setFlash(v.Writer, message)
	}
	// The draft follows the redirect.
	if v.draft != nil {
		path = withParameter(path, draftParameter, v.Query(draftParameter))
	}
	v.Writer.Header().Set("Location", v.site.link(path))
	v.Writer.WriteHeader(http.StatusSeeOther)
	return nil
}

// finish goes back to the form's page with a message, unless the form failed.
func (v *Visit) finish(err error, message string) error {
	if err != nil {
		return err
	}
	return v.Redirect(v.here(), message)
}
