package inbox

import (
	"bytes"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/decide"
	"github.com/countersign-gate/countersign/internal/store"
)

// Card is an action as a person sees it: all that they need in order to answer.
type Card struct {
	TraceID         string       `json:"trace_id"`
	State           action.State `json:"state"`
	Digest          string       `json:"digest" doc:"Covers what is shown. An answer must repeat it."`
	Action          string       `json:"action"`
	Summary         string       `json:"summary"`
	Agent           string       `json:"agent"`
	Delegation      string       `json:"delegation"`
	DelegationTitle string       `json:"delegation_title"`
	ProposedAt      time.Time    `json:"proposed_at"`

	Parameters jsontext.Value  `json:"parameters" doc:"Exactly what is sent."`
	Original   jsontext.Value  `json:"original,omitzero" doc:"The parameters before a person edited them."`
	Masked     bool            `json:"masked,omitzero" doc:"Sensitive values are hidden."`
	Context    jsontext.Value  `json:"context" doc:"The agent's own claim. Nobody has checked it."`
	Record     jsontext.Value  `json:"record,omitzero" doc:"What the lookup found. The digest covers it."`
	Target     string          `json:"target" doc:"The connector's address and the operation."`
	Via        string          `json:"connector_type,omitempty"`
	Risks      []action.Risk   `json:"risks" nullable:"false"`
	To         []Recipient     `json:"to" nullable:"false"`
	Changes    []action.Record `json:"changes" nullable:"false"`
	// Cost is absent for an action that is free, and for a spend of unknown size.
	Cost    *action.Money   `json:"cost,omitzero"`
	Budgets []decide.Budget `json:"budgets" nullable:"false"`

	Decision action.Decision `json:"decision"`
	Reason   string          `json:"reason"`
	Enforced action.Decision `json:"enforced"`
	Matched  []action.Match  `json:"matched" nullable:"false"`

	Approvers   []string       `json:"approvers" nullable:"false" doc:"Who can decide now."`
	Answers     []store.Answer `json:"answers" nullable:"false"`
	Quorum      int            `json:"quorum,omitzero" doc:"How many different people must approve."`
	Approvals   int            `json:"approvals" doc:"How many of the approvals count today."`
	EscalatesAt time.Time      `json:"escalates_at,omitzero" doc:"When it moves to the next step, or else pauses its delegation."`
	ExpiresAt   time.Time      `json:"expires_at,omitzero"`

	Attempts int             `json:"attempts"`
	Error    *action.Failure `json:"error"`
	Note     string          `json:"note,omitempty" doc:"The latest note. On a rejected request, only the rejection's."`
	Notes    []action.Note   `json:"notes" nullable:"false" doc:"Every note that a person wrote, oldest first."`
	Result   jsontext.Value  `json:"result,omitzero" doc:"Left out of lists."`
	Erased   bool            `json:"erased,omitzero" doc:"Its parameters, context and result are gone."`
	// DeadLetter and OpenTask say that something is left for a person to do.
	DeadLetter bool `json:"dead_letter,omitzero"`
	OpenTask   bool `json:"open_task,omitzero"`

	mask action.Mask
}

// MayApprove reports whether the person can approve the request as it stands. One whose approval is waiting for others
// cannot, though they can still edit or reject.
func (c Card) MayApprove(email string) bool {
	approved := slices.ContainsFunc(c.Answers, func(answer store.Answer) bool { return answer.By == email })
	return slices.Contains(c.Approvers, email) && (!approved || c.Approvals >= c.Quorum)
}

// Remark returns Note unless it is among Notes: it is then Countersign's own, as on a result that it could not keep.
func (c Card) Remark() string { return action.Unattributed(c.Note, c.Notes) }

// Recipient is one destination, marked for a person's attention.
type Recipient struct {
	Address string `json:"address"`
	Outside bool   `json:"outside"`
	// First marks an outsider to whom this delegation had not written.
	First bool `json:"first_message"`
}

// dealer makes cards, and reads what they share once.
type dealer struct {
	view    *store.Reader
	budgets map[string][]decide.Budget
}

func newDealer(view *store.Reader) *dealer {
	return &dealer{view: view, budgets: map[string][]decide.Budget{}}
}

// card makes the card of an action, with its sensitive values masked.
func (dl *dealer) card(a *store.Action) (Card, error) {
	current, err := dl.view.Policy()
	if err != nil {
		return Card{}, err
	}
	card, err := dl.bareCard(a.Masked(current.File))
	card.mask = a.Mask(current.File)
	// Masked addresses all look alike, so their marks come from the real ones.
	card.To = recipients(a.Content)
	for i := range card.To {
		card.To[i].Address = card.mask.Text(card.To[i].Address)
	}
	card.Masked = !card.mask.Empty() && !bytes.Equal(card.Parameters, a.Content.Parameters)
	return card, err
}

func (dl *dealer) bareCard(a *store.Action) (Card, error) {
	d, err := dl.view.DelegationOf(a)
	if err != nil {
		return Card{}, err
	}
	content := a.Content
	card := Card{
		TraceID: a.ID, State: a.State, Digest: a.Digest, Action: a.Name, Summary: content.Facts.Summary, Agent: a.Agent,
		Delegation: d.ID, DelegationTitle: d.Title, ProposedAt: a.ProposedAt,
		Parameters: content.Parameters, Original: content.Original, Context: content.Context, Record: content.Record, Target: content.Target, Via: content.Via, Risks: content.Facts.Risks,
		To: recipients(content), Changes: content.Facts.Changes, Cost: content.Facts.Cost,
		Decision: content.Verdict.Decision, Reason: content.Verdict.Reason, Enforced: content.Verdict.Enforced, Matched: content.Verdict.Matched,
		Attempts: a.Attempts, Error: a.Outcome.Error, Note: a.Outcome.Note, Notes: a.Outcome.Notes, DeadLetter: a.DeadLetter, Erased: a.Erased,
	}
	if card.Note == "" && len(card.Notes) > 0 && a.State != action.Rejected {
		card.Note = card.Notes[len(card.Notes)-1].Text
	}
	if card.Summary == "" {
		card.Summary = a.Name
	}
	if a.Request != nil {
		card.Answers, card.Quorum, card.ExpiresAt = a.Request.Answers, a.Request.Routing.Quorum, a.Request.ExpiresAt
	}
	if a.Name == action.CreateTask {
		card.OpenTask, err = dl.view.TaskOpen(a.ID)
	}
	if err != nil || a.State != action.Held {
		return card, err
	}
	panel, err := dl.view.Panel(a)
	if err != nil {
		return card, err
	}
	routing := a.Request.Routing
	if card.Approvers = panel.Deciders(routing); routing.EscalateAt.Before(card.ExpiresAt) {
		card.EscalatesAt = routing.EscalateAt
	}
	for _, answer := range card.Answers {
		if slices.Contains(card.Approvers, answer.By) {
			card.Approvals++
		}
	}
	if _, known := dl.budgets[d.ID]; !known {
		dl.budgets[d.ID], err = decide.Budgets(dl.view, d)
	}
	card.Budgets = dl.budgets[d.ID]
	return card, err
}

func recipients(content store.Content) []Recipient {
	var list []Recipient
	for _, address := range content.Facts.To {
		outside := slices.Contains(content.Facts.Outside, address)
		first := outside && content.Facts.Has(action.ExternalSend) && !slices.Contains(content.State.Contacted, address)
		list = append(list, Recipient{Address: address, Outside: outside, First: first})
	}
	return list
}
