package web

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/store"
)

// frame is what every template is given: the page's own data, and what surrounds it.
type frame struct {
	Title      string
	Data       any
	Flash      flash
	Ungoverned bool

	// The rest is empty for someone who is not signed in.
	Person     identity.Person
	Policy     store.Policy
	Workload   store.Workload
	KillSwitch *store.Campaign
	CSRF, Here string
	Nav        []navItem

	now time.Time
	url *url.URL
}

func (v *Visit) frame(title string, data any) (f *frame, err error) {
	s := v.site
	f = &frame{Title: title, Data: data, Flash: s.takeFlash(v.Writer, v.Request), Ungoverned: s.Ungoverned, now: s.Now(), url: v.Request.URL}
	if v.Person.ID == "" {
		return f, nil
	}
	f.Person, f.CSRF, f.Here, f.Nav = v.Person, csrfToken(v.session), v.here(), s.nav
	if f.Policy, err = s.Admin.File(v.Context(), v.Person); err != nil {
		return nil, err
	}
	f.Workload, f.KillSwitch, err = v.standing()
	return f, err
}

// standing reads what changes under a page while it is open.
func (v *Visit) standing() (load store.Workload, killSwitch *store.Campaign, err error) {
	campaigns, err := v.site.Admin.Campaigns(v.Context(), v.Person, paging.Query{Limit: paging.MaxLimit})
	if err != nil {
		return load, nil, err
	}
	if i := slices.IndexFunc(campaigns.Items, func(c store.Campaign) bool { return c.Name == action.KillSwitch }); i >= 0 {
		killSwitch = &campaigns.Items[i]
	}
	load, err = v.site.Inbox.Workload(v.Context(), v.Person)
	return load, killSwitch, err
}

func stamp(load store.Workload, killSwitch *store.Campaign) string {
	text := fmt.Sprint(load)
	if killSwitch != nil {
		text += fmt.Sprint(killSwitch.StartedAt.UnixMicro())
	}
	return text
}

// Stamp changes when the live parts of a page should be fetched again.
func (f *frame) Stamp() string { return stamp(f.Workload, f.KillSwitch) }

// Is reports whether the person has at least that role.
func (f *frame) Is(role identity.Role) bool { return f.Person.Role.AtLeast(role) }

// Under reports whether this page belongs to a section.
func (f *frame) Under(section string) bool { return strings.HasPrefix(f.url.Path, section) }

// Count is the number beside a section's link.
func (f *frame) Count(section string) int {
	return map[string]int{
		"/inbox": f.Workload.Requests + f.Workload.Tasks, "/dead-letter": f.Workload.DeadLetter, "/overview": f.Workload.Insights,
	}[section]
}

// Next is the query of a list's next page.
func (f *frame) Next(cursor *string) string {
	query := f.url.Query()
	query.Set("cursor", *cursor)
	return f.url.Path + "?" + query.Encode()
}

// At writes a time in the workspace's zone.
func (f *frame) At(t time.Time) string {
	layout := "2 Jan, 15:04 MST"
	if t = t.In(f.Policy.Location); t.Year() != f.now.In(f.Policy.Location).Year() {
		layout = "2 Jan 2006, 15:04 MST"
	}
	return t.Format(layout)
}

// Ago writes how long ago a time was.
func (f *frame) Ago(t time.Time) string {
	if f.now.Sub(t) < time.Minute {
		return "just now"
	}
	return span(f.now.Sub(t)) + " ago"
}

// Left writes how long it is until a time.
func (f *frame) Left(t time.Time) string { return span(t.Sub(f.now)) }

// Money writes an amount in the workspace's currency.
func (f *frame) Money(amount action.Amount) string {
	return action.Money{Amount: amount, Currency: f.Policy.Currency}.String()
}
