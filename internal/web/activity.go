package web

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/inbox"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/policy"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/trail"
)

// entry is a trail row for people.
type entry struct {
	trail.Row
	Time time.Time
}

func entryOf(line jsontext.Value) (e entry, err error) {
	if err = json.Unmarshal(line, &e.Row); err == nil {
		e.Time, err = time.Parse(time.RFC3339, e.At)
	}
	return e, err
}

// Who names the actor.
func (e entry) Who() string { return actorName(e.Actor) }

func actorName(actor string) string {
	switch kind, name, _ := strings.Cut(actor, ":"); kind {
	case "agent", "person":
		return name
	case "token":
		return "An API token"
	case "gateway":
		return "Countersign"
	default:
		return word(actor)
	}
}

// What names the event. Nobody proposes a lookup.
func (e entry) What() string {
	if e.Event == "verdict" && e.Reason == policy.LookupPermit {
		return word(e.Reason)
	}
	return word(e.Event)
}

// Mark is the verdict, answer or state that the row is about, if any.
func (e entry) Mark() string {
	switch e.Event {
	case "verdict":
		return e.Enforced
	case "request.answered":
		return e.Details["answer"]
	case "outcome":
		return e.State
	default:
		return ""
	}
}

// About says what an administrative row concerns, leaving out ids that mean nothing to a person.
func (e entry) About() string {
	switch family, _, _ := strings.Cut(e.Event, "."); {
	case family == "workspace" && e.Version > 0:
		return fmt.Sprint("version ", e.Version)
	case family == "campaign", family == "person" && strings.Contains(e.Subject, "@"):
		return e.Subject
	default:
		return e.Details["name"] + e.Details["kind"] + e.Agent
	}
}

type activityPage struct {
	paging.List[entry]
	Filter   store.TrailFilter
	From, To string
}

// Events lists the events that the page offers as filters.
func (activityPage) Events() []string {
	return []string{"verdict", "request.answered", "request.edited", "request.escalated", "request.expired", "outcome",
		"workspace.applied", "campaign.started", "delegation.created", "person.signed_in"}
}

type storyPage struct {
	Card    inbox.Card
	Entries []entry
}

func (s *Site) activityPages() {
	s.AddNav("/activity", "Activity", "trail")
	list, story := s.page("activity"), s.page("story")
	s.Handle("GET /activity", func(v *Visit) error {
		data, err := s.activity(v)
		if err != nil {
			return err
		}
		return v.Render(list, "Activity", data)
	})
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
		TraceID: strings.TrimSpace(v.Query("trace_id")), Event: v.Query("event"), Agent: v.Query("agent"), Decision: v.Query("decision"), Newest: true,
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
