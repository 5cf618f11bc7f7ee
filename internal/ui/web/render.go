package web

import (
	"bytes"
	"cmp"
	"html/template"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/base/identity"
)

// Page is a template that defines "main", which goes inside the site's layout.
type Page struct{ template *template.Template }

// Page parses a page. It panics on a mistake in it.
func (s *Site) Page(from fs.FS, name string) *Page {
	return &Page{template.Must(template.Must(s.shared.Clone()).ParseFS(from, name))}
}

func (s *Site) page(name string) *Page { return s.Page(files, "templates/"+name+".html") }

// view is a page without the layout around it, which is drawn afresh whenever the view is sent.
type view struct {
	Title  string
	Main   template.HTML
	Flash  flash
	Status int
	Draft  *draft
	// Once is the value that tells the forms in Main from those of any other drawing.
	Once string
}

// Render sends a page. Its template finds data as .Data.
func (v *Visit) Render(page *Page, title string, data any) error {
	return v.RenderFailed(page, title, data, nil)
}

// renderSecret is Render for a form's result that shows a secret, and so is kept only briefly.
func (v *Visit) renderSecret(page *Page, title string, data any) error {
	v.result.secret = true
	return v.Render(page, title, data)
}

// RenderFailed is Render with what went wrong above the page. refusal may be nil.
func (v *Visit) RenderFailed(page *Page, title string, data any, refusal error) error {
	f, err := v.frame(title, data)
	if err != nil {
		return err
	}
	var main strings.Builder
	if err := page.template.ExecuteTemplate(&main, "main", f); err != nil {
		return err
	}
	drawn := &view{Title: title, Main: template.HTML(main.String()), Draft: v.draft, Once: f.Once}
	if refusal != nil {
		drawn.Flash, drawn.Status = v.explain(refusal)
	}
	if v.result != nil {
		v.result.Path, v.result.View = v.here(), drawn
		return nil
	}
	// A page with nothing live of its own may be costly to draw, so only its layout is fetched again.
	if strings.Contains(main.String(), " data-refresh") {
		f.Live = f.Here
	}
	return v.send(f, drawn)
}

// explain words an error for a page, and logs one that is not the person's doing.
func (v *Visit) explain(err error) (message flash, status int) {
	problem := httpapi.Refuse(v.Context(), v.site.Log, err)
	if _, whole := fault.Public(err); !whole {
		problem.Detail = "Countersign could not read or write its records. If you sent a form, check whether it was done before you send it again"
	}
	return flash{Text: sentence(problem.Detail), Tone: failure}, problem.Status
}

// sendView sends what was drawn earlier.
func (v *Visit) sendView(drawn *view) error {
	f, err := v.frame(drawn.Title, nil)
	if err != nil && v.changes() {
		// This reply is the only copy of what a form led to.
		v.Person = identity.Person{}
		f, err = v.frame(drawn.Title, nil)
	}
	if err != nil {
		return err
	}
	if drawn.Once != "" {
		drawn.Main = template.HTML(strings.ReplaceAll(string(drawn.Main), drawn.Once, f.Once))
	}
	return v.send(f, drawn)
}

func (v *Visit) send(f *frame, drawn *view) error {
	d := cmp.Or(drawn.Draft, &draft{})
	f.Main, f.Messages = drawn.Main, messages(d.Flash, drawn.Flash, f.Flash)
	page, err := v.site.layOut(f)
	if err == nil && d.Action != "" {
		page, err = v.withDraft(page, f, d)
	}
	if err != nil {
		return err
	}
	v.Writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.Writer.WriteHeader(cmp.Or(drawn.Status, d.Status, http.StatusOK))
	_, _ = page.WriteTo(v.Writer)
	return nil
}

func messages(all ...flash) (said []flash) {
	for _, message := range all {
		if message.Text != "" && !slices.ContainsFunc(said, func(other flash) bool { return other.Text == message.Text }) {
			said = append(said, message)
		}
	}
	return said
}

func (s *Site) layOut(f *frame) (*bytes.Buffer, error) {
	page := &bytes.Buffer{}
	return page, s.errorPage.template.ExecuteTemplate(page, "layout", f)
}

// withDraft fills the draft into its form, or else shows its text above the page.
func (v *Visit) withDraft(page *bytes.Buffer, f *frame, d *draft) (*bytes.Buffer, error) {
	tree, err := html.Parse(page)
	if err != nil {
		return nil, err
	}
	if !d.refill(tree, v.site.link(d.Action), v.Query(draftParameter)) {
		f.Typed = d.Text()
		return v.site.layOut(f)
	}
	page.Reset()
	return page, html.Render(page, tree)
}

// fail shows an error on a page of its own.
func (v *Visit) fail(err error) {
	refusal, whole := fault.Public(err)
	if !whole {
		v.Person = identity.Person{}
	}
	if v.changes() && v.Request.PostForm != nil && !whole {
		v.draft = v.typed()
	}
	title := "This page cannot be shown"
	if v.changes() {
		title = "That did not work"
	}
	if v.RenderFailed(v.site.errorPage, title, nil, err) != nil {
		http.Error(v.Writer, refusal.Message, http.StatusServiceUnavailable)
	}
}
