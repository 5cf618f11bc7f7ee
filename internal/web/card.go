package web

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/inbox"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// cardView is a card with what its template works out.
type cardView struct {
	inbox.Card
	Frame *frame
	// InBatch leaves the budgets to the batch, which draws them for all its cards together.
	InBatch bool
	// Live keeps the list of similar actions up to date, though not the rest of the card.
	Live bool
}

// Show prepares a card for the templates "card" and "action-row".
func (f *frame) Show(card inbox.Card) cardView { return cardView{Card: card, Frame: f} }

// ShowLive is Show for the Inbox's open card.
func (f *frame) ShowLive(card inbox.Card) cardView { return cardView{Card: card, Frame: f, Live: true} }

// ShowInBatch is Show for one card of many.
func (f *frame) ShowInBatch(card inbox.Card) cardView {
	return cardView{Card: card, Frame: f, InBatch: true}
}

// Open reports whether the request can still be answered.
func (c cardView) Open() bool { return c.State == action.Held }

// MayAnswer reports whether this person can answer it.
func (c cardView) MayAnswer() bool { return c.MayReject(c.Frame.Person.Account) }

// IsApprover reports whether this person can approve or edit it, or has approved.
func (c cardView) IsApprover() bool { return isApprover(c.Card, c.Frame.Person) }

// Blocked reports whether the request carries a deny.
func (c cardView) Blocked() bool {
	_, blocked := action.Verdict{Matched: c.Matched}.Blocker()
	return blocked
}

// Version changes whenever a decision on the card would be about something else.
func (c cardView) Version() string {
	return fmt.Sprintf("%s-%s-%d-%.12s", c.TraceID, c.State, c.Attempts, c.Digest)
}

// UnknownCost reports whether it spends an amount that nobody knows.
func (c cardView) UnknownCost() bool { return c.Cost == nil && slices.Contains(c.Risks, action.Spend) }

// Description says what the action does, in the operator's words.
func (c cardView) Description() string {
	if spec := c.Frame.Policy.Actions[c.Action]; spec != nil && c.Via != workspace.SMTP && c.Action != action.CreateTask {
		return spec.Description
	}
	return ""
}

// field is one member of a JSON object. Text is set if it is a string, and otherwise JSON is.
type field struct {
	Name, Text, JSON string
	// Money is what the value stands for, where that is the action's cost in another unit.
	Money string
	// Was is its value before an edit, where that differs.
	Was *field
}

func fieldOf(name string, value jsontext.Value) field {
	f := field{Name: name}
	if value == nil {
		f.JSON = "(left out)"
	} else if value.Kind() != '"' || json.Unmarshal(value, &f.Text) != nil || f.Text == "" {
		f.JSON = indented(value)
	}
	return f
}

// fields lists an object's members, compared with an earlier version unless that is nil.
func fields(object, earlier jsontext.Value) (list []field) {
	now, was := action.Members(object), action.Members(earlier)
	all := maps.Clone(was)
	maps.Copy(all, now)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		f := fieldOf(name, now[name])
		if earlier != nil && string(was[name]) != string(now[name]) {
			f.Was = new(fieldOf(name, was[name]))
		}
		list = append(list, f)
	}
	return list
}

// Fields lists the parameters.
func (c cardView) Fields() []field {
	list := fields(c.Parameters, c.Original)
	for i, f := range list {
		if f.Was == nil {
			continue
		}
		// The amount was typed in the card's unit, so the change is shown in that too.
		list[i].Money, f.Was.Money = c.moneyIn(c.Parameters, f.Name), c.moneyIn(c.Original, f.Name)
	}
	return list
}

func (c cardView) moneyIn(parameters jsontext.Value, name string) string {
	p := priceOf(c.Frame.Policy, c.Card, parameters)
	if amount, isMoney := p.read(valueAt(parameters, p.amount)); isMoney && p.Decimals > 0 && slices.Equal(p.amount, []string{name}) {
		return action.Money{Amount: amount, Currency: p.Currency}.String()
	}
	return ""
}

// Claims lists the agent's context.
func (c cardView) Claims() []field { return fields(c.Context, nil) }

// mailView is a message as its readers will see it.
type mailView struct {
	From, Subject, Body string
	Lines               []addressLine
}

type addressLine struct {
	Label     string
	Addresses []address
}

type address struct {
	inbox.Recipient
	Name string
}

// Mail returns the message, or nil if the action is not a valid mail.
func (c cardView) Mail() *mailView {
	if c.Via != workspace.SMTP || len(c.To) == 0 {
		return nil
	}
	members := action.Members(c.Parameters)
	_, from, _ := strings.Cut(c.Target, " from ")
	mail := &mailView{From: from, Subject: fieldOf("", members["subject"]).Text, Body: fieldOf("", members["body"]).Text}
	for _, label := range []string{"To", "Cc", "Bcc"} {
		value := members[strings.ToLower(label)]
		var texts []string
		if json.Unmarshal(value, &texts) != nil {
			texts = []string{fieldOf("", value).Text}
		}
		line := addressLine{Label: label}
		for _, text := range texts {
			line.Addresses = append(line.Addresses, c.addresses(text)...)
		}
		if len(line.Addresses) > 0 {
			mail.Lines = append(mail.Lines, line)
		}
	}
	return mail
}

func (c cardView) addresses(text string) (list []address) {
	parsed, err := action.ParseAddresses(text)
	if err != nil && text != "" {
		return []address{{Recipient: inbox.Recipient{Address: text}}}
	}
	for _, a := range parsed {
		shown := address{inbox.Recipient{Address: a.Address}, a.Name}
		if i := slices.IndexFunc(c.To, func(r inbox.Recipient) bool { return r.Address == a.Normal }); i >= 0 {
			shown.Outside, shown.First = c.To[i].Outside, c.To[i].First
		}
		list = append(list, shown)
	}
	return list
}
