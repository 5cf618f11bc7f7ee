package web

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/httpapi"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// maxFormBytes leaves room for a workspace file, which escaping can make three times as long.
const maxFormBytes = 3*workspace.MaxBytes + 1<<16

var (
	errNoPage = fault.New(fault.NotFound, "there is no such page")
	errForged = fault.New(fault.Forbidden, "this form did not come from this site, or is from an earlier sign-in: reload the page, and try again")
)

// Visit is one request. Person is set unless the page is open to anyone.
type Visit struct {
	Person  identity.Person
	Writer  http.ResponseWriter
	Request *http.Request

	site    *Site
	session string
}

// Page is a template that defines "main", inside the site's layout.
type Page struct{ template *template.Template }

// Page parses a page. It panics on a mistake in it.
func (s *Site) Page(from fs.FS, name string) *Page {
	return &Page{template.Must(template.Must(s.shared.Clone()).ParseFS(from, name))}
}

func (s *Site) page(name string) *Page { return s.Page(files, "templates/"+name+".html") }

// Handle adds a page for signed-in people. Anything but a GET must carry the session's CSRF token.
func (s *Site) Handle(pattern string, handle func(*Visit) error) {
	s.HandleOpen(pattern, func(v *Visit) (err error) {
		if v.Person, err = s.Accounts.Person(v.Context(), v.session); fault.Is(err, fault.Unauthenticated) || fault.Is(err, fault.Forbidden) {
			return v.Redirect("/signin?next="+url.QueryEscape(v.here()), "")
		} else if err != nil {
			return err
		}
		if v.changes() {
			if err := v.readForm(maxFormBytes); err != nil {
				return err
			}
			if subtle.ConstantTimeCompare([]byte(v.Form("csrf")), []byte(csrfToken(v.session))) != 1 {
				return errForged
			}
		}
		return handle(v)
	})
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

func (v *Visit) changes() bool {
	return v.Request.Method != http.MethodGet && v.Request.Method != http.MethodHead
}

func (v *Visit) readForm(most int64) error {
	v.Request.Body = http.MaxBytesReader(v.Writer, v.Request.Body, most)
	if v.Request.ParseForm() != nil {
		return fault.New(fault.Invalid, "the form is too large, or could not be read")
	}
	return nil
}

// Context is the request's.
func (v *Visit) Context() context.Context { return v.Request.Context() }

// Form returns a field that was posted, with a browser's line ends made plain.
func (v *Visit) Form(name string) string {
	return strings.ReplaceAll(v.Request.PostForm.Get(name), "\r\n", "\n")
}

// Query returns a field of the URL.
func (v *Visit) Query(name string) string { return v.Request.URL.Query().Get(name) }

func (v *Visit) id() string { return v.Request.PathValue("id") }

func (v *Visit) page(size int) paging.Query {
	return paging.Query{Limit: size, Cursor: v.Query("cursor")}
}

// here is the page to come back to: this one, or for a form the one that it was on.
func (v *Visit) here() string {
	if v.changes() {
		return localPath(v.Form("back"))
	}
	return localPath(v.Request.URL.RequestURI())
}

// localPath keeps a redirect on this site, and under its sub-path.
func localPath(path string) string {
	parsed, err := url.Parse(path)
	if err != nil || strings.Contains(parsed.Path, "/..") || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") || strings.Contains(path, `\`) {
		return "/inbox"
	}
	return path
}

// Redirect goes to a path of the site, and has it show a message unless that is empty.
func (v *Visit) Redirect(path, message string) error {
	if message != "" {
		v.site.setFlash(v.Writer, flash{Text: message})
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

// Render sends a page. Its template finds data as .Data.
func (v *Visit) Render(page *Page, title string, data any) error {
	return v.RenderFailed(page, title, data, nil)
}

// RenderFailed is Render for a form that is shown again, as it was filled in, with what went wrong. failure may be nil.
func (v *Visit) RenderFailed(page *Page, title string, data any, failure error) error {
	frame, err := v.frame(title, data)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if failure != nil {
		problem := httpapi.Refuse(v.Context(), v.site.Log, failure)
		status, frame.Flash = problem.Status, flash{Text: sentence(problem.Detail), Bad: true}
	}
	var html bytes.Buffer
	if err := page.template.ExecuteTemplate(&html, "layout", frame); err != nil {
		return err
	}
	v.Writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.Writer.WriteHeader(status)
	_, _ = html.WriteTo(v.Writer)
	return nil
}

// fail shows a refused form's reason on the page that it came from, and anything else on a page of its own.
func (v *Visit) fail(err error) {
	refusal, whole := fault.Public(err)
	if whole && v.changes() && v.Person.ID != "" && !errors.Is(err, errForged) {
		v.site.setFlash(v.Writer, flash{Text: sentence(refusal.Message), Bad: true})
		_ = v.Redirect(v.here(), "")
		return
	}
	if !whole {
		v.Person = identity.Person{}
	}
	if v.RenderFailed(v.site.errorPage, "That did not work", nil, err) != nil {
		http.Error(v.Writer, refusal.Message, http.StatusServiceUnavailable)
	}
}
