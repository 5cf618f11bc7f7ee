package inbox

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// maxSimilar is how many actions a card lists beside its own.
const maxSimilar = 5

// Similar is another action that a person should know of before they release this one, since it may be the same.
type Similar struct {
	TraceID    string           `json:"trace_id"`
	State      action.State     `json:"state"`
	Summary    string           `json:"summary"`
	Agent      string           `json:"agent"`
	Cost       *action.Money    `json:"cost,omitzero"`
	ProposedAt time.Time        `json:"proposed_at"`
	Same       []store.Likeness `json:"same" nullable:"false" enum:"parameters,record,recipient,amount" doc:"What the two have in common."`
}

// Likeness says in words what the two have in common.
func (s Similar) Likeness() string {
	if s.Same[0] == store.SameParameters {
		return "the same parameters"
	}
	names := make([]string, len(s.Same))
	for i, same := range s.Same {
		names[i] = string(same)
	}
	return "the same " + strings.Join(names, " and ")
}

// cardWithSimilar is card with the actions that are like it. It takes several reads, so it is not for under the lock.
func (b *cardBuilder) cardWithSimilar(a *store.Action) (Card, error) {
	card, err := b.card(a)
	if err == nil {
		err = b.addSimilar(&card, a)
	}
	return card, err
}

// addSimilar also warns a member of what they cannot see, if it is of the same delegation: they are often the only one
// who can approve.
func (b *cardBuilder) addSimilar(card *Card, a *store.Action) (err error) {
	defer b.view.MemoryScope()()
	if card.Similar, err = b.similar(a); err != nil || !b.view.Restricted() || a.State != action.Held || card.Similar != nil {
		return err
	}
	all, err := b.view.Unrestricted().SimilarTo(a, maxSimilar)
	card.SimilarHidden = slices.ContainsFunc(all, func(other store.Similar) bool { return other.Delegation == a.Delegation })
	return err
}

func (b *cardBuilder) similar(a *store.Action) (list []Similar, err error) {
	if a.State != action.Held && !a.DeadLetter {
		return nil, nil
	}
	current, err := b.view.Policy()
	if err != nil {
		return nil, err
	}
	// The other may repeat a value that only this one has as sensitive.
	own := a.Mask(current.File)
	others, err := b.view.SimilarTo(a, maxSimilar)
	for _, other := range others {
		facts := other.Content.Facts
		list = append(list, Similar{
			TraceID: other.ID, State: other.State, Summary: cmp.Or(own.Text(other.Mask(current.File).Text(facts.Summary)), other.Name), Agent: other.Agent,
			Cost: facts.Cost, ProposedAt: other.ProposedAt, Same: other.Same,
		})
	}
	return list, err
}

// withSimilar adds the similar actions to a card that was made without them.
func (in *Inbox) withSimilar(ctx context.Context, by identity.Person, card Card, err error) (Card, error) {
	if err == nil {
		err = newCardBuilder(in.Store.Read(ctx, by.Workspace).SeenBy(by.Account)).addSimilar(&card, card.action)
	}
	return card, err
}
