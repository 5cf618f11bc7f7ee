package store

import (
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
)

// noted returns the outcome of a person's step. Recording it adds the earlier notes.
func (tx *Tx) noted(by identity.Person, step action.Step, text string) *Outcome {
	if text == "" {
		return &Outcome{}
	}
	return &Outcome{Note: text, Notes: []action.Note{{By: by.Email, At: tx.Now, Step: step, Text: text}}}
}

// Notes returns every note on an action, unmasked and oldest first.
func (r *Reader) Notes(a *Action) (notes []action.Note, err error) {
	if a.Outcome.Note == "" || len(a.Outcome.Notes) > 0 {
		return a.Outcome.Notes, nil
	}
	type notesOf string
	then := *a
	return Prepare(r, a.Content.Size()+a.Outcome.size(), notesOf(a.ID), func(r *Reader) ([]action.Note, error) { return r.bareNotes(&then) })
}

// bareNotes is for schema version 1, under which an outcome held a bare note, whose author is only in the trail.
func (r *Reader) bareNotes(a *Action) (notes []action.Note, err error) {
	story, err := r.Story(a)
	if err != nil {
		return nil, err
	}
	for _, e := range story {
		event := eventOf(e.Row)
		if event.Step == "" || e.Payload == "" {
			continue
		}
		outcome, err := decodePayload[Outcome](e.Payload)
		if err != nil {
			return nil, err
		}
		if text := outcome.Note; text != "" {
			notes = append(notes, action.Note{By: event.By, At: event.At, Step: event.Step, Text: text})
		}
	}
	return notes, nil
}
