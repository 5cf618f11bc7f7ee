package web

import (
	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/paging"
)

type deadLetterPage struct {
	paging.List[inbox.Card]
	// Revealed says that the page holds one card, with its sensitive values.
	Revealed bool
}

func (s *Site) deadLetterPages() {
	s.AddNav("/dead-letter", "Dead letter", "alert")
	page := s.page("deadletter")
	s.Handle("GET /dead-letter", func(v *Visit) error {
		cards, err := s.Inbox.DeadLetter(v.Context(), v.Person, v.page(20))
		if err != nil {
			return err
		} else if len(cards.Items) == 0 && v.Query("cursor") != "" {
			return v.Redirect("/dead-letter", "")
		}
		return v.Render(page, "Dead letter", deadLetterPage{List: cards})
	})
	s.Handle("POST /dead-letter/{id}/reveal", func(v *Visit) error {
		card, err := v.reveal("/dead-letter/" + v.id() + "/retry")
		if err != nil {
			return err
		}
		return v.Render(page, "Dead letter", deadLetterPage{paging.List[inbox.Card]{Items: []inbox.Card{card}}, true})
	})
	s.Handle("POST /dead-letter/{id}/retry", func(v *Visit) error {
		card, err := s.Inbox.Retry(v.Context(), v.Person, v.id(), inbox.Retry{AcceptDuplicate: v.Form("accept_duplicate") != "", Note: v.Form("note")})
		if fault.Is(err, fault.Conflict) {
			err = fault.New(fault.Conflict, "this may already have happened. Check with the service, and tick the box if you still want to send it again")
		}
		if err == nil && card.State == action.Held {
			return v.redirect("/inbox/"+card.TraceID, flash{Tone: warning,
				Text: "Not sent again yet: " + title(card) + ". It lacks the approvals that today’s rules ask for, so it is in the Inbox."})
		}
		return v.finish(v.withActionTitle(err), "Sent to be tried again: "+title(card)+". If that fails, it comes back here.")
	})
	s.Handle("POST /dead-letter/{id}/done", func(v *Visit) error {
		card, err := s.Inbox.MarkDone(v.Context(), v.Person, v.id(), v.Form("note"))
		return v.finish(v.withActionTitle(err), "Marked as done: "+title(card))
	})
	s.Handle("POST /dead-letter/{id}/dismiss", func(v *Visit) error {
		card, err := s.Inbox.Dismiss(v.Context(), v.Person, v.id(), v.Form("note"))
		return v.finish(v.withActionTitle(err), "Dismissed: "+title(card))
	})
}
