package web

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/inbox"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/store"
)

const (
	groupsOnPage   = 12
	rowsInGroup    = 10
	rowsOnPage     = 50
	mostInOneBatch = groupsOnPage * rowsInGroup
)

type inboxPage struct {
	Groups []inbox.Group
	Next   *string
	// Only is the delegation that the list is narrowed to.
	Only string
	// Card is the one that is open. Chosen says that the person picked it, so that a phone shows it and not the list.
	Card   *inbox.Card
	Chosen bool
	// FirstSteps says that nothing has been delegated yet.
	FirstSteps bool
}

// Query keeps the list as it is narrowed, in links to its cards.
func (p inboxPage) Query() string {
	if p.Only == "" {
		return ""
	}
	return "?delegation=" + url.QueryEscape(p.Only)
}

func (s *Site) inboxPages() {
	s.AddNav("/inbox", "Inbox", "inbox")
	page, review := s.page("inbox"), s.page("review")
	s.Handle("GET /inbox", func(v *Visit) error { return s.showInbox(v, page, nil) })
	s.Handle("GET /inbox/{id}", func(v *Visit) error {
		card, err := s.Inbox.Action(v.Context(), v.Person, v.id())
		if err != nil {
			return err
		}
		return s.showInbox(v, page, &card)
	})
	s.Handle("POST /inbox/{id}/reveal", func(v *Visit) error {
		card, err := s.Inbox.Reveal(v.Context(), v.Person, v.id())
		if err != nil {
			return err
		}
		return s.showInbox(v, page, &card)
	})
	s.Handle("POST /inbox/{id}/answer", func(v *Visit) error {
		answer := inbox.Answer{Answer: v.Form("answer"), Digest: v.Form("digest"), Note: v.Form("note")}
		if edited := v.Form("parameters"); edited != "" {
			answer.Parameters = []byte(edited)
		}
		card, err := s.Inbox.Answer(v.Context(), v.Person, v.id(), answer)
		if err != nil {
			return err
		}
		return v.Redirect(v.list(), answered(card))
	})
	s.Handle("POST /inbox/{id}/done", func(v *Visit) error {
		if _, err := s.Inbox.CloseTask(v.Context(), v.Person, v.id()); err != nil {
			return err
		}
		return v.Redirect(v.list(), "Marked as done.")
	})
	s.Handle("GET /inbox/review", func(v *Visit) error { return s.review(v, review) })
	s.Handle("POST /inbox/review", s.answerBatch)
	s.editPages()

	s.Handle("GET /live", func(v *Visit) error {
		load, killSwitch, err := v.standing()
		if err == nil {
			v.Writer.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, _ = io.WriteString(v.Writer, stamp(load, killSwitch))
		}
		return err
	})
}

// list is the Inbox as it was narrowed on the page that a form came from.
func (v *Visit) list() string {
	back, _ := url.Parse(v.here())
	return "/inbox" + inboxPage{Only: back.Query().Get("delegation")}.Query()
}

func answered(card inbox.Card) string {
	switch card.State {
	case action.Held:
		return fmt.Sprintf("Your approval is recorded. That makes %d of the %d that it needs.", len(card.Answers), card.Quorum)
	case action.Rejected:
		return "Rejected: " + card.Summary
	default:
		return "Approved: " + card.Summary
	}
}

func (s *Site) showInbox(v *Visit, page *Page, card *inbox.Card) error {
	data := inboxPage{Only: v.Query("delegation"), Card: card, Chosen: card != nil}
	if data.Only != "" {
		group, err := s.Inbox.Group(v.Context(), v.Person, data.Only, v.page(rowsOnPage))
		if err != nil {
			return err
		}
		if len(group.Requests.Items)+len(group.Tasks.Items) == 0 && card == nil {
			return v.Redirect("/inbox", "")
		}
		data.Groups, data.Next = []inbox.Group{group}, group.Requests.Next
	} else {
		groups, err := s.Inbox.Groups(v.Context(), v.Person, v.page(groupsOnPage), paging.Query{Limit: rowsInGroup})
		if err != nil {
			return err
		}
		data.Groups, data.Next = groups.Items, groups.Next
	}
	if card == nil {
		if err := s.fillEmptyPane(v, &data); err != nil {
			return err
		}
	}
	return v.Render(page, "Inbox", data)
}

// fillEmptyPane opens what has waited longest, or else finds out whether the workspace is new.
func (s *Site) fillEmptyPane(v *Visit, data *inboxPage) error {
	for _, group := range data.Groups {
		if requests := group.Requests.Items; len(requests) > 0 {
			data.Card = &requests[0]
			return nil
		}
		if tasks := group.Tasks.Items; len(tasks) > 0 {
			card, err := s.Inbox.Action(v.Context(), v.Person, tasks[0].TraceID)
			data.Card = &card
			return err
		}
	}
	delegations, err := s.Delegations.List(v.Context(), v.Person, paging.Query{Limit: 1})
	data.FirstSteps = len(delegations.Items) == 0
	return err
}

// review shows every card of a batch in full, since each is approved as it was shown.
func (s *Site) review(v *Visit, page *Page) error {
	ids := v.Request.URL.Query()["id"]
	var cards []inbox.Card
	for _, id := range ids[:min(len(ids), mostInOneBatch)] {
		card, err := s.Inbox.Request(v.Context(), v.Person, id)
		if err != nil {
			return err
		}
		if card.State == action.Held {
			cards = append(cards, card)
		}
	}
	if len(cards) == 0 {
		return v.Redirect("/inbox", "Tick the requests that you want to answer together.")
	}
	return v.Render(page, "Answer "+count(len(cards), "request"), cards)
}

// answerBatch gives many single answers. One that is refused does not stop the rest.
func (s *Site) answerBatch(v *Visit) error {
	var (
		done    int
		refusal error
		items   = v.Request.PostForm["request"]
	)
	for _, item := range items {
		id, digest, _ := strings.Cut(item, " ")
		if _, err := s.Inbox.Answer(v.Context(), v.Person, id, inbox.Answer{Answer: v.Form("answer"), Digest: digest, Note: v.Form("note")}); err != nil {
			refusal = cmp.Or(refusal, err)
		} else {
			done++
		}
	}
	verb := "Approved"
	if v.Form("answer") == store.Reject {
		verb = "Rejected"
	}
	if refusal != nil {
		first, _ := fault.Public(refusal)
		return fault.New(first.Kind, "%s %d of %d. The first that was refused: %s", verb, done, len(items), first.Message)
	}
	return v.Redirect("/inbox", verb+" "+count(done, "request")+".")
}
