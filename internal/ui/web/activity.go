package web

import (
	"cmp"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/store"
)

type activityPage struct {
	paging.List[entry]
	Filter   store.TrailFilter
	From, To string
}

// Events lists the events that the page offers as filters.
func (activityPage) Events() []string {
	return []string{"verdict", "request.answered", "request.edited", "request.escalated", "request.expired", "outcome",
		"workspace.applied", "campaign.started", "delegation.created", "person.signed_in", signInFailed}
}

type storyPage struct {
	Card    inbox.Card
	Entries []entry
}

func (s *Site) activityPages() {
	s.AddNav("/activity", "Activity", "trail")
	story := s.page("story")
	handlePage(s, "GET /activity", "activity", "Activity", s.activity)
	s.Handle("GET /activity/{id}", func(v *Visit) error {
		card, err := s.Inbox.Action(v.Context(), v.Person, v.id())
		if err != nil {
			return err
		}
		entries, err := s.entries(v, store.TrailFilter{TraceID: card.TraceID}, paging.Query{Limit: paging.MaxLimit})
		if err != nil {
			return err
		}
		return v.Render(story, card.Summary, storyPage{card, entries.Items})
	})
}

func (s *Site) entries(v *Visit, filter store.TrailFilter, page paging.Query) (paging.List[entry], error) {
	lines, err := s.Audit.Search(v.Context(), v.Person, filter, page)
	if err != nil {
		return paging.List[entry]{}, err
	}
	return paging.Map(lines, entryOf)
}

func (s *Site) activity(v *Visit) (page activityPage, err error) {
	current, err := s.Admin.File(v.Context(), v.Person)
	if err != nil {
		return page, err
	}
	page.From, page.To = v.Query("from"), v.Query("to")
	page.Filter = store.TrailFilter{
		TraceID: strings.TrimSpace(v.Query("trace_id")), Event: v.Query("event"), Agent: v.Query("agent"), Newest: true,
		// A bookmark may still say decision.
		Enforced: cmp.Or(v.Query("enforced"), v.Query("decision")), NoLookups: v.Query("event") == "verdict",
	}
	day := func(text string, later int) time.Time {
		at, parseErr := time.ParseInLocation(time.DateOnly, text, current.Location)
		if parseErr != nil {
			if text != "" {
				err = fault.New(fault.Invalid, "a date is written as 2030-01-31")
			}
			return time.Time{}
		}
		return at.AddDate(0, 0, later)
	}
	if page.Filter.From, page.Filter.To = day(page.From, 0), day(page.To, 1); err != nil {
		return page, err
	}
	page.List, err = s.entries(v, page.Filter, v.page(rowsOnPage))
	return page, err
}
