package workspace

import (
	"bytes"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// requirement is something that an operation needs to be true of what was looked up.
type requirement struct {
	condition *Expression
	otherwise string
}

func (a *Action) checkRequirements(v *Variables) error {
	for _, r := range a.requirements {
		if !v.suffice(r.condition) {
			continue
		}
		if holds, err := r.condition.Holds(v); err != nil {
			return r.condition.failed("a check", err)
		} else if !holds {
			return errors.New(r.otherwise)
		}
	}
	return nil
}

// Action returns an action of the catalog, or the read that an operation brings for its lookup. It is nil for neither.
func (f *File) Action(name string) *Action {
	if a := f.Actions[name]; a != nil {
		return a
	}
	return f.ownReads[name]
}

// lookUpPayment has a Stripe refund check its payment. The read's name is one that no agent's action can have.
func (l *loader) lookUpPayment(refund *Action, n *node) {
	read := &Action{Name: refund.Connector + ":payment", Connector: refund.Connector, Operation: "payment",
		Schema: jsontext.Value(paymentSchema), Risks: []action.Risk{action.Read}}
	l.compileSchema(read, n)
	if l.file.ownReads == nil {
		l.file.ownReads = map[string]*Action{}
	}
	l.file.ownReads[read.Name] = read
	refund.Lookup = &Lookup{Action: read.Name, target: read, with: map[string]*Expression{"payment": l.builtinExpression(n, "params.payment")}}
	refund.requirements = []requirement{
		{l.builtinExpression(n, "lookup.currency.lowerAscii() == params.currency.lowerAscii()"), `"currency": the payment is in another currency`},
		{l.builtinExpression(n, "params.amount <= lookup.refundable"), `"amount": that is more than is left to refund`},
	}
}

// aboutTheReply matches the fields that describe a reply and not its record. They differ on every read, so a card that
// showed them could never be approved.
var aboutTheReply = regexp.MustCompile(`^(meta|now|time|timestamp|servertime|asof|nonce|(request|trace)id|(fetched|retrieved|generated|served|checked)at)$`)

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
		return aboutTheReply.MatchString(strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name)))
	})
	record, err := action.Object(members)
	if err != nil {
		return nil
	}
	return record
}
