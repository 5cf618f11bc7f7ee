package web

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/config/workspace"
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
	return folded(list)
}

// mostFields is how many fields get markup of their own, which is far longer than a short field.
const mostFields = 500

// folded puts the fields past mostFields into one, a line each.
func folded(list []field) []field {
	if len(list) <= mostFields {
		return list
	}
	var rest strings.Builder
	for _, f := range list[mostFields:] {
		if rest.WriteString(strconv.Quote(f.Name) + ": "); f.Was != nil {
			rest.WriteString("was " + f.Was.literal() + ", now ")
		}
		rest.WriteString(f.literal() + "\n")
	}
	return append(list[:mostFields:mostFields], field{Name: fmt.Sprintf("(%d more)", len(list)-mostFields), Text: rest.String()})
}

func (f field) literal() string {
	if f.JSON != "" {
		return f.JSON
	}
	return strconv.Quote(f.Text)
}

// Fields lists the parameters.
func (c cardView) Fields() []field {
	list := fields(c.Parameters, c.Original)
	if c.Original == nil {
		return list
	}
	name, money := c.moneyIn(c.Parameters)
	nameBefore, moneyBefore := c.moneyIn(c.Original)
	for i, f := range list {
		// The amount was typed in the card's unit, so the change is shown in that too.
		if f.Was != nil && f.Name == name {
			list[i].Money = money
		}
		if f.Was != nil && f.Name == nameBefore {
			f.Was.Money = moneyBefore
		}
	}
	return list
}

// moneyIn returns the parameter that is the cost in another unit, if there is one.
func (c cardView) moneyIn(parameters jsontext.Value) (name, money string) {
	p := priceOf(c.Frame.Policy, c.Card, parameters)
	if amount, isMoney := p.read(valueAt(parameters, p.amount)); isMoney && p.Decimals > 0 && len(p.amount) == 1 {
		return p.amount[0], action.Money{Amount: amount, Currency: p.Currency}.String()
	}
	return "", ""
}

// mostResultBytes is how much of a result a page shows. Its receipt has all of it.
const mostResultBytes = 1 << 20

// ResultClipped reports whether ResultText is only the start.
func (c cardView) ResultClipped() bool { return len(c.Result) > mostResultBytes }

// ResultText is the result as it is shown.
func (c cardView) ResultText() string {
	if c.ResultClipped() {
		return safetext.Escape(safetext.Clip(string(c.Result), mostResultBytes))
	}
	return indented(c.Result)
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
	known := make(map[string]inbox.Recipient, len(c.To))
	for _, recipient := range slices.Backward(c.To) {
		known[recipient.Address] = recipient
	}
	for _, label := range []string{"To", "Cc", "Bcc"} {
		value := members[strings.ToLower(label)]
		var texts []string
		if json.Unmarshal(value, &texts) != nil {
			texts = []string{fieldOf("", value).Text}
		}
		line := addressLine{Label: label}
		for _, text := range texts {
			line.Addresses = append(line.Addresses, addresses(text, known)...)
		}
		if len(line.Addresses) > 0 {
			mail.Lines = append(mail.Lines, line)
		}
	}
	return mail
}

func addresses(text string, known map[string]inbox.Recipient) (list []address) {
	parsed, err := action.ParseAddresses(text)
	if err != nil && text != "" {
		return []address{{Recipient: inbox.Recipient{Address: text}}}
	}
	for _, a := range parsed {
		shown := address{known[a.Normal], a.Name}
		shown.Address = a.Address
		list = append(list, shown)
	}
	return list
}
