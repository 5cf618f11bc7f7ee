package web

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/decide"
	"github.com/countersign-gate/countersign/internal/inbox"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// cardView is a card with what its template works out.
type cardView struct {
	inbox.Card
	Frame *frame
}

// Show prepares a card for the templates "card" and "action-row".
func (f *frame) Show(card inbox.Card) cardView { return cardView{card, f} }

// Open reports whether the request can still be answered.
func (c cardView) Open() bool { return c.State == action.Held }

// MayAnswer reports whether this person can answer it.
func (c cardView) MayAnswer() bool { return slices.Contains(c.Approvers, c.Frame.Person.Email) }

// Blocked reports whether the request carries a deny.
func (c cardView) Blocked() bool {
	_, blocked := action.Verdict{Matched: c.Matched}.Blocker()
	return blocked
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
func (c cardView) Fields() []field { return fields(c.Parameters, c.Original) }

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
		if i := slices.IndexFunc(c.To, func(r inbox.Recipient) bool { return r.Address == a.Address }); i >= 0 {
			shown.Recipient = c.To[i]
		}
		list = append(list, shown)
	}
	return list
}

// gauge is a budget as a bar, in percent.
type gauge struct {
	decide.Budget
	Used, Added float64
	// After is the spend with a card's cost, where that counts.
	After *action.Money
}

// Gauges draws budgets as they stand.
func (f *frame) Gauges(budgets []decide.Budget) []gauge { return gauges(budgets, nil) }

// Gauges draws the budgets that this card's cost counts against.
func (c cardView) Gauges() []gauge {
	if c.Cost == nil && !c.UnknownCost() && !slices.ContainsFunc(c.Matched, func(m action.Match) bool { return m.Layer == action.LayerBudget }) {
		return nil
	}
	return gauges(c.Budgets, c.Cost)
}

func gauges(budgets []decide.Budget, cost *action.Money) (list []gauge) {
	for _, budget := range budgets {
		percent := func(amount action.Amount) float64 {
			return min(100, 100*float64(amount)/float64(max(budget.Cap.Amount, 1)))
		}
		g := gauge{Budget: budget, Used: percent(budget.Spent.Amount)}
		if cost != nil && cost.Currency == budget.Cap.Currency {
			g.After = &action.Money{Amount: budget.Spent.Amount.Add(cost.Amount), Currency: cost.Currency}
			g.Added = percent(g.After.Amount) - g.Used
		}
		list = append(list, g)
	}
	return list
}
