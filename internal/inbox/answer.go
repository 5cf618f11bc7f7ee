package inbox

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/decide"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/store"
)

const maxNoteRunes = 2000

// Answer is a person's word on a request.
type Answer struct {
	Answer       string         `json:"answer" enum:"approve,reject"`
	Digest       string         `json:"digest" doc:"The digest of the request as it was shown."`
	Note         string         `json:"note,omitempty" doc:"The agent is told this."`
	Parameters   jsontext.Value `json:"parameters,omitzero" doc:"With approve, an edit: these take the place of all the parameters."`
	EditedDigest string         `json:"edited_digest,omitempty" doc:"With parameters, the digest of the edit as it was reviewed. If it would now differ, nothing is released."`
}

// Answer records a person's word. An approval is evaluated again under today's file, and the one that meets the quorum
// releases exactly what was shown.
func (in *Inbox) Answer(ctx context.Context, by identity.Person, id string, answer Answer) (card Card, err error) {
	if err := by.Require(identity.Member); err != nil {
		return card, err
	}
	if err := checkNote(answer.Note); err != nil {
		return card, err
	}
	if answer.Parameters.Kind() == 'n' {
		answer.Parameters = nil
	}
	if answer.Parameters != nil {
		if answer.Parameters, err = action.Freeze(answer.Parameters); err != nil {
			return card, fault.New(fault.Invalid, "parameters: %v", err)
		}
	}
	m := move{by, identity.Member, id, func(r *store.Reader, a *store.Action) error { return checkAnswerable(r, by, a, answer.Digest) }}
	switch {
	case answer.Answer == store.Approve:
		return in.release(ctx, m, answer.Parameters, func(tx *store.Tx, a *store.Action, routing store.Routing) error {
			if answer.EditedDigest != "" && answer.EditedDigest != a.Digest {
				return fault.New(fault.Changed, "what your edit would do has changed since you reviewed it: review it again")
			}
			a.Request.Routing = routing
			return approve(tx, by, a, answer.Note)
		})
	case answer.Answer != store.Reject:
		return card, fault.New(fault.Invalid, `answer is "approve" or "reject"`)
	case answer.Parameters != nil:
		return card, fault.New(fault.Invalid, "only an approval can edit: leave parameters out")
	default:
		return in.change(ctx, m, func(tx *store.Tx, a *store.Action) error { return tx.Reject(by, a, answer.Note) })
	}
}

func approve(tx *store.Tx, by identity.Person, a *store.Action, note string) error {
	deciders, err := checkDecider(&tx.Reader, by, a)
	if err != nil {
		return err
	}
	// The approval of someone who can no longer decide does not count.
	request := a.Request
	request.Answers = slices.DeleteFunc(request.Answers, func(answer store.Answer) bool { return !slices.Contains(deciders, answer.By) })
	others := len(request.Answers)
	if request.ApprovedBy(by.Email) {
		others--
	}
	short := others+1 < request.Routing.Quorum
	if short && request.ApprovedBy(by.Email) {
		return fault.New(fault.Conflict, "you have approved this already, and it needs %d different people", request.Routing.Quorum).WithState(string(a.State))
	}
	if short {
		return tx.ApproveInPart(by, a, note)
	}
	request.Answers = slices.DeleteFunc(request.Answers, func(answer store.Answer) bool { return answer.By == by.Email })
	if err := reserve(tx, by, a); err != nil {
		return err
	}
	if err := tx.Approve(by, a, note); err != nil {
		return err
	}
	if err := noteHabit(tx, a); err != nil {
		return err
	}
	return completeBuiltIn(tx, by, a)
}

// Preview returns the card that a request would have with edited parameters. It changes nothing about the request.
func (in *Inbox) Preview(ctx context.Context, by identity.Person, id, digest string, parameters jsontext.Value) (card Card, err error) {
	if parameters, err = action.Freeze(parameters); err != nil {
		return card, fault.New(fault.Invalid, "parameters: %v", err)
	}
	m := move{by, identity.Member, id, func(r *store.Reader, a *store.Action) error { return checkAnswerable(r, by, a, digest) }}
	h, err := in.prepare(ctx, m, parameters)
	if err != nil {
		return card, err
	} else if h.edited == nil {
		return card, fault.New(fault.Invalid, "nothing was changed")
	}
	view := in.Store.Read(ctx, by.Workspace)
	a, err := request(view, id)
	if err != nil {
		return card, err
	}
	edited, err := rejudge(view, h.edited, a)
	if err != nil {
		return card, err
	}
	// The preview forgets the first version, whose values the context may repeat.
	shown := a.Masked(h.standing.Policy.File)
	edited.Content.Context, edited.Outcome = shown.Content.Context, shown.Outcome
	edited.Content.Original, edited.Request.Answers = a.Content.Parameters, nil
	if edited.Request.Routing, err = decide.Reroute(view, a.Request.Routing, edited); err != nil {
		return card, err
	}
	return newDealer(view).card(edited)
}

// Reveal returns a request with its sensitive values, to someone who can decide it, and records that they looked.
func (in *Inbox) Reveal(ctx context.Context, by identity.Person, id string) (card Card, err error) {
	err = in.Store.WriteAs(ctx, by, identity.Member, func(tx *store.Tx) error {
		a, err := request(&tx.Reader, id)
		if err != nil {
			return err
		}
		if _, err := checkDecider(&tx.Reader, by, a); err != nil {
			return err
		}
		if a.State != action.Held && !a.DeadLetter {
			return fault.New(fault.Settled, "this request is settled, so its sensitive values stay hidden").WithState(string(a.State))
		}
		if card, err = newDealer(&tx.Reader).bareCard(a); err != nil {
			return err
		}
		return tx.NoteReveal(by, a)
	})
	return card, err
}

func checkNote(note string) error {
	if !utf8.ValidString(note) || utf8.RuneCountInString(note) > maxNoteRunes {
		return fault.New(fault.Invalid, "a note is text of at most %d characters: shorten it", maxNoteRunes)
	}
	return nil
}

func checkDecider(r *store.Reader, by identity.Person, a *store.Action) (deciders []string, err error) {
	panel, err := r.Panel(a)
	if deciders = panel.Deciders(a.Request.Routing); err == nil && !slices.Contains(deciders, by.Email) {
		err = fault.New(fault.Forbidden, "you are not among those who can decide this request: ask %s", strings.Join(deciders, " or "))
	}
	return deciders, err
}

func checkAnswerable(r *store.Reader, by identity.Person, a *store.Action, digest string) error {
	if a.Request == nil {
		return store.NoSuchRequest(a.ID)
	}
	if _, err := checkDecider(r, by, a); err != nil {
		return err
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
		return "it expired before it was approved"
	case a.State == action.Rejected:
		return answers[len(answers)-1].By + " rejected it"
	case a.Approved && len(answers) > 0:
		return answers[len(answers)-1].By + " approved it"
	default:
		return "its state is " + string(a.State)
	}
}
