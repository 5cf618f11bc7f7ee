package web

import (
	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/inbox"
)

func (s *Site) deadLetterPages() {
	s.AddNav("/dead-letter", "Dead letter", "alert")
	page := s.page("deadletter")
	s.Handle("GET /dead-letter", func(v *Visit) error {
		cards, err := s.Inbox.DeadLetter(v.Context(), v.Person, v.page(20))
		if err != nil {
			return err
		}
		return v.Render(page, "Dead letter", cards)
	})
	s.Handle("POST /dead-letter/{id}/retry", func(v *Visit) error {
		card, err := s.Inbox.Retry(v.Context(), v.Person, v.id(), inbox.Retry{AcceptDuplicate: v.Form("accept_duplicate") != "", Note: v.Form("note")})
		if fault.Is(err, fault.Conflict) {
			return fault.New(fault.Conflict, "this may already have happened. Check with the service, and tick the box if you still want to send it again")
		}
		if err == nil && card.State == action.Held {
			return v.Redirect("/inbox/"+card.TraceID, "This was never approved as it stands, so it is back in the Inbox.")
		}
		return v.finish(err, "It is being tried again.")
	})
	s.Handle("POST /dead-letter/{id}/done", func(v *Visit) error {
		_, err := s.Inbox.MarkDone(v.Context(), v.Person, v.id(), v.Form("note"))
		return v.finish(err, "Marked as done.")
	})
	s.Handle("POST /dead-letter/{id}/dismiss", func(v *Visit) error {
		_, err := s.Inbox.Dismiss(v.Context(), v.Person, v.id(), v.Form("note"))
		return v.finish(err, "Dismissed.")
	})
}
