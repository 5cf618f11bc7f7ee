package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/expr"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

// requirement is something that an operation needs to be true of what was looked up.
type requirement struct {
	condition *expr.Expression
	otherwise string
}

func (a *Action) checkRequirements(v *expr.Variables) error {
	for _, r := range a.requirements {
		if !canEvaluate(r.condition, v) {
			continue
		}
		if holds, err := r.condition.Holds(v); err != nil {
			return r.condition.Failed("a check", err)
		} else if !holds {
			return errors.New(r.otherwise)
		}
	}
	return nil
}

// Action returns an action of the catalog, or the built-in read of an operation's lookup. It is nil for neither.
func (f *File) Action(name string) *Action {
	if a := f.Actions[name]; a != nil {
		return a
	}
	return f.builtInReads[name]
}

// lookUpPayment has a Stripe refund check its payment. The read's name is one that no agent's action can have.
func (l *loader) lookUpPayment(refund *Action, n *node) {
	read := &Action{Name: refund.Connector + ":payment", Connector: refund.Connector, Operation: "payment",
		Schema: jsontext.Value(paymentSchema), Risks: []action.Risk{action.Read}}
	l.compileSchema(read, n)
	l.file.builtInReads[read.Name] = read
	refund.Lookup = &Lookup{Action: read.Name, target: read, with: map[string]*expr.Expression{"payment": l.builtinExpression(n, "params.payment")}}
	refund.requirements = []requirement{
		{l.builtinExpression(n, "lookup.currency.lowerAscii() == params.currency.lowerAscii()"), `"currency": the payment is in another currency`},
		{l.builtinExpression(n, "params.amount <= lookup.refundable"), `"amount": that is more than is left to refund`},
	}
}

// replyMetadata matches the fields that describe a reply and not its record. They differ on every read, so a card that
// showed them could never be approved.
var replyMetadata = regexp.MustCompile(`^(meta|now|time|timestamp|servertime|asof|nonce|(request|trace)id|(fetched|retrieved|generated|served|checked)at)$`)

// Record returns the part of a lookup's result that the card shows, and the digest therefore covers.
func (f *File) Record(lookup *Lookup, result jsontext.Value) jsontext.Value {
	if lookup == nil || len(result) == 0 || result.Kind() == 'n' {
		return nil
	}
	members := action.Members(result)
	if c := f.Connectors[lookup.target.Connector]; c != nil && c.Type == MCP && members["structuredContent"].Kind() == '{' {
		members = action.Members(members["structuredContent"])
	} else if result.Kind() != '{' {
		members["result"] = bytes.Clone(result)
	}
	maps.DeleteFunc(members, func(name string, _ jsontext.Value) bool {
		if lookup.show != nil {
			return !slices.Contains(lookup.show, name)
		}
		return replyMetadata.MatchString(strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name)))
	})
	record, err := action.Object(members)
	if err != nil {
		return nil
	}
	return record
}

const maxLookupBytes = action.MaxProposalBytes

var errLookupTooLarge = fmt.Errorf("the lookup's parameters would be over the limit of %d bytes", maxLookupBytes)

// parameters returns the frozen and checked parameters of the read, for the given parameters of the action.
func (l *Lookup) parameters(v *expr.Variables) (jsontext.Value, error) {
	if l.forbidden {
		return nil, fmt.Errorf("they would be looked up with %s, which overwrites or deletes a record: the operator must correct the lookup", l.Action)
	}
	object, bytes := make(map[string]any, len(l.with)), 0
	for _, name := range names(l.with) {
		value, err := l.with[name].JSON(v)
		if err != nil {
			return nil, l.with[name].Failed("the lookup's "+name, err)
		}
		if value != nil {
			object[name] = value
		}
		if bytes += 8 * jsontree.Steps(value); bytes > 4*maxLookupBytes {
			return nil, errLookupTooLarge
		}
	}
	frozen, err := freeze(object)
	if len(frozen) > maxLookupBytes {
		err = errLookupTooLarge
	}
	if err == nil {
		frozen, _, err = l.target.accept(v.Budget, frozen)
	}
	if err != nil {
		return nil, fmt.Errorf("they cannot be looked up with %s: %w", l.Action, err)
	}
	return frozen, nil
}

// unknownBeforeLookup lists the variables of a rule that cannot be known until the action's lookup has been made.
func (a *Action) unknownBeforeLookup() []string {
	variables := []string{expr.Lookup}
	if a.to.Uses(expr.Lookup) {
		variables = append(variables, expr.To)
	}
	if a.to.Uses(expr.Lookup) || slices.ContainsFunc(a.effects, func(e effect) bool { return e.condition.Uses(expr.Lookup) }) {
		variables = append(variables, expr.Risks)
	}
	if c := a.cost; c != nil && (c.amount.Uses(expr.Lookup) || c.currency.Uses(expr.Lookup)) {
		variables = append(variables, expr.Cost)
	}
	return variables
}

// FactsNeedLookup reports whether the lookup can change any of the action's facts.
func (a *Action) FactsNeedLookup() bool {
	return len(a.unknownBeforeLookup()) > 1 || a.summary.Uses(expr.Lookup) ||
		slices.ContainsFunc(a.effects, func(e effect) bool { return e.changes != nil && e.changes.id.Uses(expr.Lookup) })
}
