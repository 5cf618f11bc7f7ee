package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
)

// digestDigits is how much of a digest is shown, and the least that an answer must repeat.
const digestDigits = 12

// card prints all that a person needs in order to answer.
func (p *printer) card(heading string, c inbox.Card) {
	p.linef("%s %s: %s", heading, c.TraceID, c.State)
	p.field("What", c.Summary)
	p.field("Action", fmt.Sprintf("%s (%s)", c.Action, join(c.Risks)))
	p.field("Goes to", c.Target)
	p.field("Agent", fmt.Sprintf("%s, on the job %q", c.Agent, c.DelegationTitle))
	p.field("Proposed", moment(c.ProposedAt))
	p.field("Recipients", each(c.To, describeRecipient)...)
	p.field("Changes", each(c.Changes, describeRecord)...)
	p.field("Parameters", describeJSON(c.Parameters)...)
	if c.Original != nil {
		p.field("Edited", describeEdit(c.Original, c.Parameters, c.Masked)...)
	}
	p.record(c)
	p.cost(c)
	p.field("Similar", each(c.Similar, describeSimilar)...)
	if c.SimilarHidden {
		p.field("Similar", c.SimilarWarning())
	}
	p.field("Matched", each(c.Matched, describeMatch)...)
	if claims := describeJSON(c.Context); len(claims) > 0 {
		p.field("Context", append([]string{"(the agent's own claim, which nobody has checked)"}, claims...)...)
	}
	p.field("Answers", each(c.Answers, func(a action.Answer) string { return fmt.Sprintf("%s, by %s at %s", a.Answer, a.By, moment(a.At)) })...)
	p.field("Notes", each(c.Notes, describeNote)...)
	p.field("Note", c.Remark())
	p.field("Error", describeFailure(c.Error, c.Attempts))
	if c.MayHaveRun && c.State == action.Held {
		p.field("Warning", "An earlier try may have worked, so approving could do this twice.")
	} else if c.MayHaveRun {
		p.field("Warning", "Some or all of this may have happened. Check with the service.")
	}
	p.field("Warning", c.ConnectorWarnings()...)
	p.field("Result", describeJSON(c.Result)...)
	if c.Masked && (c.State == action.Held || c.DeadLetter) {
		p.field("Masked", "Whoever can decide sees the values with: "+safetext.Shell("countersign", "inbox", c.TraceID, "--reveal"))
	}
	if c.State != action.Held {
		return
	}
	if deny, blocked := (action.Verdict{Matched: c.Matched}).Blocker(); blocked {
		p.field("Blocked", "It cannot be approved while "+deny.Name()+" denies it.")
	}
	p.field("Can approve", cmp.Or(c.UnapprovableWarning(), join(c.Approvers)))
	p.field("Rules ask", each(c.Needs, inbox.Need.Words)...)
	if c.Quorum > 1 {
		p.field("Quorum", describeQuorum(c))
	}
	if !c.EscalatesAt.IsZero() {
		p.field("Escalates", fmt.Sprintf("in %s, at %s", span(time.Until(c.EscalatesAt)), moment(c.EscalatesAt)))
	}
	p.field("Time left", fmt.Sprintf("%s, until %s", span(time.Until(c.ExpiresAt)), moment(c.ExpiresAt)))
	p.field("Digest", shortDigest(c))
}

func describeRecord(r action.Record) string {
	return fmt.Sprintf("%s %q in %s", r.Kind, r.ID, r.Connector)
}

// record shows what the lookup found and, for an overwrite, each field that a parameter of the same name would change.
func (p *printer) record(c inbox.Card) {
	p.field("Looked up", describeJSON(c.Record)...)
	if len(c.Record) == 0 || !slices.Contains(c.Risks, action.Destructive) {
		return
	}
	was, is := action.Members(c.Record), action.Members(c.Parameters)
	var before, after []string
	for _, name := range slices.Sorted(maps.Keys(is)) {
		if was[name] != nil && !bytes.Equal(was[name], is[name]) {
			before, after = append(before, describeMember(name, was[name])), append(after, describeMember(name, is[name]))
		}
	}
	p.field("Before", before...)
	p.field("After", after...)
}

func describeSimilar(s inbox.Similar) string {
	what := s.Summary
	if s.Cost != nil {
		what += ", " + s.Cost.String()
	}
	return fmt.Sprintf("%s is %s, with %s: %s, proposed %s", s.TraceID, s.State, s.Likeness(), what, moment(s.ProposedAt))
}

func describeQuorum(c inbox.Card) string {
	return fmt.Sprintf("%d of %d approvals so far", c.Approvals, c.Quorum)
}

// describeNote quotes the text, so that no note can pass for another person's.
func describeNote(n action.Note) string {
	return fmt.Sprintf("%s %s at %s: %q", n.By, n.Step.Past(), moment(n.At), n.Text)
}

// describeEdit gives an entry for each parameter that differs, with the old value and the new.
func describeEdit(before, after jsontext.Value, masked bool) (entries []string) {
	was, is := action.Members(before), action.Members(after)
	names := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if bytes.Equal(was[name], is[name]) {
			continue
		}
		if was[name] != nil {
			entries = append(entries, "- "+describeMember(name, was[name]))
		}
		if is[name] != nil {
			entries = append(entries, "+ "+describeMember(name, is[name]))
		}
	}
	if masked {
		return append(entries, "(a change to a masked value may not show here)")
	} else if entries == nil {
		return []string{"(nothing differs)"}
	}
	return entries
}

func shortDigest(c inbox.Card) string { return c.Digest[:min(digestDigits, len(c.Digest))] }

func (p *printer) cost(c inbox.Card) {
	switch {
	case c.Cost != nil:
		p.field("Cost", c.Cost.String())
	case slices.Contains(c.Risks, action.Spend):
		p.field("Cost", "unknown")
	default:
		return
	}
	p.field("Budget", each(c.Budgets, func(b decide.Budget) string {
		if c.Cost == nil || c.Cost.Currency != b.Cap.Currency {
			return describeBudget(b) + "; this cannot be counted against it"
		}
		after := action.Money{Amount: b.Spent.Amount.Add(c.Cost.Amount), Currency: b.Cap.Currency}
		return fmt.Sprintf("%s; %s with this", describeBudget(b), after)
	})...)
}

func describeBudget(b decide.Budget) string {
	if b.Agent == "" {
		return fmt.Sprintf("%s of %s spent by this delegation", b.Spent, b.Cap)
	}
	return fmt.Sprintf("%s of %s spent by %s this %s", b.Spent, b.Cap, b.Agent, b.Per)
}

// describeRecipient puts the mark first, where no address can imitate it.
func describeRecipient(r inbox.Recipient) string {
	switch {
	case r.First:
		return "[outside, first message] " + r.Address
	case r.Outside:
		return "[outside] " + r.Address
	default:
		return "[inside] " + r.Address
	}
}

func describeMatch(m action.Match) string {
	effect := string(m.Effect)
	if m.FailedRule != "" {
		effect += ", " + m.Rule
	}
	if m.Shadow {
		effect += ", in shadow mode"
	}
	return strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", m.Name(), effect, m.Detail), ": ")
}

func describeFailure(f *action.Failure, attempts int) string {
	if f == nil {
		return ""
	}
	return fmt.Sprintf("%s, after %s: %s", f.Code, count(attempts, "attempt"), cmp.Or(f.Message, "no reason was given"))
}

var plainName = regexp.MustCompile(`^[\w.-]+$`)

// describeJSON gives each member of an object an entry of its own. It works on the text, so no number is rounded.
func describeJSON(value jsontext.Value) []string {
	if len(value) == 0 || value.Kind() == 'n' {
		return nil
	}
	whole := []string{describeValue(value)}
	decoder := jsontext.NewDecoder(bytes.NewReader(value))
	if opening, err := decoder.ReadToken(); err != nil || opening.Kind() != '{' || decoder.PeekKind() == '}' {
		return whole
	}
	var entries []string
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return whole
		}
		name := token.String()
		member, err := decoder.ReadValue()
		if err != nil {
			return whole
		}
		entries = append(entries, describeMember(name, member))
	}
	return entries
}

func describeMember(name string, value jsontext.Value) string {
	if !plainName.MatchString(name) {
		name = strconv.Quote(name)
	}
	return name + ": " + describeValue(value)
}

// describeValue writes a value as JSON, but a text of several lines as those lines, since it is there to be read.
func describeValue(value jsontext.Value) string {
	const longestInLine = 72
	var text string
	if value.Kind() == '"' && json.Unmarshal(value, &text) == nil && strings.Contains(text, "\n") {
		return fmt.Sprintf("(%d lines)\n%s", strings.Count(text, "\n")+1, text)
	}
	layout := json.JoinOptions(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true))
	if len(value) > longestInLine {
		layout = jsontext.WithIndent("  ")
	}
	laidOut := value.Clone()
	if laidOut.Format(layout) != nil {
		return string(value)
	}
	return string(laidOut)
}
