package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/inbox"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/visible"
)

// answering is one run of approve or reject.
type answering struct {
	*app
	verb, question, past string

	digests []string
	yes     bool
	note    string
	// edit is --parameters as given, and parameters what it holds. Both are nil without it.
	edit       *string
	parameters jsontext.Value
}

func (a *app) approve() *cobra.Command {
	s := &answering{app: a, verb: store.Approve, question: "Approve this?", past: "Approved"}
	cmd := s.command("Let held actions run, exactly as shown")
	cmd.Flags().Func("parameters", "edit one request: `JSON` or @FILE takes the place of all its parameters", func(given string) error {
		s.edit, s.question = &given, "Approve this as edited?"
		return nil
	})
	return cmd
}

func (a *app) reject() *cobra.Command {
	return (&answering{app: a, verb: store.Reject, question: "Reject this?", past: "Rejected"}).command("Refuse held actions")
}

func (s *answering) command(short string) *cobra.Command {
	cmd := remote(asPerson, s.verb+" TRACE_ID...", short, s.run)
	cmd.Long = short + ".\n\nOn a terminal it shows each request, and asks. Elsewhere it needs --digest or --yes."
	cmd.Flags().StringArrayVar(&s.digests, "digest", nil, "the `DIGEST` that inbox showed; give one for each request, in order")
	cmd.Flags().BoolVar(&s.yes, "yes", false, "answer each request as it now stands, unseen")
	cmd.Flags().StringVar(&s.note, "note", "", "`TEXT` that the agent is told")
	cmd.MarkFlagsMutuallyExclusive("digest", "yes")
	return cmd
}

// run gives many single answers: one that is refused does not stop the others.
func (s *answering) run(ctx context.Context, c *client, ids []string) error {
	if err := s.checkFlags(len(ids)); err != nil {
		return err
	}
	if err := s.readEdit(len(ids)); err != nil {
		return err
	}
	var (
		answered []inbox.Card
		worst    error
	)
	for i, id := range ids {
		card, err := s.answer(ctx, c, i, id)
		if err == nil {
			answered = append(answered, card)
			s.tell(card)
			continue
		}
		s.report(fmt.Errorf("%s: %w", id, err))
		if exitCode(err) > exitCode(worst) {
			worst = reported{err}
		}
		if exitCode(err) == exitCouldNotRun && !fault.Is(err, fault.NotFound) {
			break
		}
	}
	return errors.Join(worst, s.show(answered, func(p *printer) {
		if len(ids) > 1 {
			p.linef("%s %d of %d.", s.past, len(answered), len(ids))
		}
	}))
}

func (s *answering) tell(card inbox.Card) {
	if s.json {
		return
	}
	s.stdout.linef("%s %s (%s).", s.past, card.TraceID, card.Action)
	if card.State == action.Held {
		s.stdout.linef("It has not run: %s.", describeQuorum(card))
	}
}

func (s *answering) readEdit(requests int) (err error) {
	switch {
	case s.edit == nil:
		return nil
	case requests > 1:
		return errors.New("--parameters edits one request: give one TRACE_ID")
	}
	s.parameters, err = s.readObject("the parameters", *s.edit)
	return err
}

func (s *answering) checkFlags(requests int) error {
	for _, digest := range s.digests {
		if len(digest) < digestDigits {
			return fmt.Errorf("the digest %q is too short: give at least the %d digits that `countersign inbox` shows", digest, digestDigits)
		}
	}
	switch {
	case len(s.digests) > 0 && len(s.digests) != requests:
		return fmt.Errorf("%s for %s: give one --digest for each, in the same order", count(len(s.digests), "digest"), count(requests, "request"))
	case len(s.digests) == 0 && !s.yes && !s.onTerminal():
		return errors.New("there is no terminal on which to show the request and ask: " +
			"read it with `countersign inbox` and pass its --digest, or answer it unseen with --yes")
	}
	return nil
}

// answer sends the digest of the very card that was checked, so the server refuses if it has changed since.
func (s *answering) answer(ctx context.Context, c *client, i int, id string) (inbox.Card, error) {
	card, err := fetchRequest(ctx, c, id)
	if err != nil {
		return card, err
	}
	lookAgain := "read it with `" + visible.Shell("countersign", "inbox", id) + "`"
	switch {
	case card.State != action.Held:
		return card, fault.New(fault.Settled, "this request is no longer open: %s", howSettled(card))
	case len(s.digests) > 0:
		if !strings.HasPrefix(card.Digest, strings.ToLower(s.digests[i])) {
			return card, fault.New(fault.Changed, "the digest is not that of the request as it stands, so it is still open\n%s", lookAgain)
		}
	case !s.yes:
		s.stderr.card("Request", card)
		if s.parameters != nil {
			s.stderr.field("Your edit", describeEdit(card.Parameters, s.parameters, false)...)
		}
		if yes, err := s.confirm(s.question); err != nil {
			return card, err
		} else if !yes {
			s.stderr.linef("Left open.")
			return card, errNo
		}
	}
	card, err = call[inbox.Card](ctx, c, to("POST /v1/requests/%s/answer", id),
		inbox.Answer{Answer: s.verb, Digest: card.Digest, Note: s.note, Parameters: s.parameters})
	return card, advise(err, fault.Changed, lookAgain)
}

func howSettled(card inbox.Card) string {
	how := "its state is " + string(card.State)
	for _, given := range card.Answers {
		how += fmt.Sprintf("; %s answered %s", given.By, given.Answer)
	}
	return how
}
