package inbox

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/store"
)

const maxNoteRunes = 2000

// Answer is a person's word on a request.
type Answer struct {
	Answer string `json:"answer" enum:"approve,reject"`
	Digest string `json:"digest" doc:"The digest of the request as it was shown."`
	Note   string `json:"note,omitempty" doc:"The agent is told this."`
}

// Answer settles a request. An approval is evaluated again under today's file, and releases exactly what was shown.
func (in *Inbox) Answer(ctx context.Context, by identity.Person, id string, answer Answer) (Card, error) {
	if err := by.Require(identity.Member); err != nil {
		return Card{}, err
	}
	if err := checkNote(answer.Note); err != nil {
		return Card{}, err
	}
	check := func(r *store.Reader, a *store.Action) error { return checkAnswerable(r, by, a, answer.Digest) }
	switch answer.Answer {
	case store.Reject:
		return in.change(ctx, by, identity.Member, id, check, func(tx *store.Tx, a *store.Action) error {
			return tx.Reject(by, a, answer.Note)
		})
	case store.Approve:
		return in.release(ctx, by, identity.Member, id, check, func(tx *store.Tx, a *store.Action) error {
			if err := tx.Approve(by, a, answer.Note); err != nil {
				return err
			}
			return completeBuiltIn(tx, by, a)
		})
	default:
		return Card{}, fault.New(fault.Invalid, `answer is "approve" or "reject"`)
	}
}

func checkNote(note string) error {
	if !utf8.ValidString(note) || utf8.RuneCountInString(note) > maxNoteRunes {
		return fault.New(fault.Invalid, "a note is text of at most %d characters: shorten it", maxNoteRunes)
	}
	return nil
}

func checkAnswerable(r *store.Reader, by identity.Person, a *store.Action, digest string) error {
	if a.Request == nil {
		return store.NoSuchRequest(a.ID)
	}
	d, err := r.Delegation(a.Delegation)
	if err != nil {
		return err
	}
	if !mayDecide(by.Account, a, d) {
		who, err := deciders(r, a, d)
		if err != nil {
			return err
		}
		return fault.New(fault.Forbidden, "you are not among those who can decide this request: ask %s", strings.Join(who, " or "))
	}
	if a.State != action.Held {
		return fault.New(fault.Settled, "this request is no longer open: %s", howSettled(a)).WithState(string(a.State))
	}
	if digest != a.Digest {
		return fault.New(fault.Changed, "the digest is not that of the request as it stands: read it again, then answer").WithState(string(a.State))
	}
	return nil
}

func howSettled(a *store.Action) string {
	answers := a.Request.Answers
	switch {
	case a.State == action.Expired:
		return "it expired with no answer"
	case a.State == action.Withdrawn || len(answers) == 0:
		return "it was withdrawn"
	case a.State == action.Rejected:
		return answers[len(answers)-1].By + " rejected it"
	default:
		return answers[len(answers)-1].By + " approved it"
	}
}
