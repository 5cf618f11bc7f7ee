package workspace

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

// Document is a JSON value made ready for expressions.
type Document struct {
	root  jsontree.Value
	value ref.Val
	// long holds the numbers that are too slow to convert each time.
	long map[jsontree.Value]ref.Val
	// size is that of its text.
	size int
}

// The marks on a document's values. The first two say which types a number's schemas name. The last says that the value
// is or holds a number that has no exact CEL value: only an expression that reads that number fails.
const (
	markInteger = 1 << iota
	markDouble
	markInexact
)

// NewDocument reads JSON that has no schema.
func NewDocument(budget *worklimit.Budget, text jsontext.Value) (d *Document, err error) {
	err = worklimit.Do(func() error {
		root, err := parse(budget, text)
		if err == nil {
			d = newDocument(budget, root, len(text), nil)
		}
		return err
	})
	return d, err
}

func parse(budget *worklimit.Budget, text jsontext.Value) (jsontree.Value, error) {
	budget.Spend(len(text) / 2)
	return jsontree.Parse(text)
}

func newDocument(budget *worklimit.Budget, root jsontree.Value, size int, s *schema) *Document {
	d := &Document{root: root, size: size}
	if s == nil {
		d.markNumbers(root, &shapes{budget: budget}, nil)
	} else {
		possible := s.possible
		possible.budget = budget
		d.markNumbers(root, &possible, possible.of[s.root])
	}
	d.value = jsonValue{document: d}.wrap(root)
	return d
}

func (d *Document) markNumbers(value jsontree.Value, possible *shapes, of shape) {
	if value.Kind() == jsontree.Number {
		possible.budget.Spend(len(of))
		for _, s := range of {
			if possible.parts[s].integer {
				value.Mark(markInteger)
			}
			if possible.parts[s].double {
				value.Mark(markDouble)
			}
		}
		if text := value.Text(); len(text) > shortNumber || strings.ContainsAny(text, "eE") {
			possible.budget.Spend(10)
			converted, exact := convertNumber(text, value.Marks()&markInteger != 0, value.Marks()&markDouble != 0)
			if !exact {
				value.Mark(markInexact)
				converted = types.WrapErr(errInexact)
			}
			if len(text) > shortNumber {
				if d.long == nil {
					d.long = map[jsontree.Value]ref.Val{}
				}
				d.long[value] = converted
			}
		}
	}
	for i, inner := range value.All {
		switch {
		case inner.Kind() != jsontree.Number && inner.Len() == 0:
		case value.Kind() == jsontree.List:
			d.markNumbers(inner, possible, possible.item(of, i))
		default:
			d.markNumbers(inner, possible, possible.member(of, inner.Name()))
		}
		value.Mark(inner.Marks() & markInexact)
	}
}

// inexactAt reports whether an inexact number lies at or below the path.
func (d *Document) inexactAt(path []string) bool {
	value, found := d.root, true
	for ; found && len(path) > 0 && value.Kind() == jsontree.Object; path = path[1:] {
		value, found = value.Get(path[0])
	}
	return found && value.Marks()&markInexact != 0
}

// largestDouble bounds the doubles that expressions see. From here on doubles skip whole numbers, and CEL, which
// compares an int with a double by converting the int, could get the order wrong.
const largestDouble = 1 << 53

// convertNumber takes the type that the schema names, or else the one that the spelling suggests. A double is exact
// if its shortest spelling is the number that was written, so 0.1 is and 0.10000000000000000001 is not.
func convertNumber(text string, integer, double bool) (value ref.Val, exact bool) {
	if !strings.ContainsAny(text, ".eE") && (integer || !double) {
		whole, err := strconv.ParseInt(text, 10, 64)
		return types.Int(whole), err == nil
	}
	digits, exponent := significand(text)
	if integer && !double && exponent >= 0 && exponent < 20 {
		whole, err := strconv.ParseInt(digits+strings.Repeat("0", exponent), 10, 64)
		return types.Int(whole), err == nil
	}
	nearest, err := strconv.ParseFloat(text, 64)
	if err != nil || math.Abs(nearest) >= largestDouble {
		return nil, false
	}
	heldDigits, heldExponent := significand(strconv.FormatFloat(nearest, 'e', -1, 64))
	return types.Double(nearest), heldDigits == digits && heldExponent == exponent
}

// significand writes a number as digits × 10^exponent, in the one way that has no zeros at either end.
func significand(text string) (digits string, exponent int) {
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		// An exponent out of range is clamped, and matches no double's.
		clamped, _ := strconv.ParseInt(text[e+1:], 10, 30)
		text, exponent = text[:e], int(clamped)
	}
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	if digits = strings.TrimRight(padded, "0"); digits == "" {
		return "0", 0
	}
	exponent += len(padded) - len(digits) - len(fraction)
	if text[0] == '-' {
		digits = "-" + digits
	}
	return digits, exponent
}

// Accept fills in the defaults of frozen parameters and checks them. It returns them frozen again, and as a document.
// Its error names the field.
func (a *Action) Accept(parameters jsontext.Value) (jsontext.Value, *Document, error) {
	return a.AcceptWithin(BudgetFor(len(parameters)), parameters)
}

// AcceptWithin is [Action.Accept] as a part of a larger computation.
func (a *Action) AcceptWithin(budget *worklimit.Budget, parameters jsontext.Value) (frozen jsontext.Value, d *Document, err error) {
	err = worklimit.Do(func() (err error) {
		frozen, d, err = a.accept(budget, parameters)
		return err
	})
	return frozen, d, err
}

func (a *Action) accept(budget *worklimit.Budget, parameters jsontext.Value) (jsontext.Value, *Document, error) {
	if a.overLimit != nil {
		return nil, nil, fmt.Errorf("the operator must make the schema of %s smaller, since %s", a.Name, a.overLimit.Error())
	}
	object, err := parse(budget, parameters)
	if err != nil {
		return nil, nil, err
	} else if object.Kind() != jsontree.Object {
		return nil, nil, errors.New("it is not a JSON object")
	}
	if a.schema != nil {
		s := a.schema.within(budget)
		if s.hasDefaults {
			filled, err := s.fill(object, len(parameters))
			if filled != nil {
				parameters = filled
				object, err = parse(budget, filled)
			}
			if err != nil {
				return nil, nil, err
			}
		}
		if err := s.validate(s.root, object); err != nil {
			return nil, nil, err
		}
	}
	for _, name := range a.pathParameters {
		if value, found := object.Get(name); !found || !fitsInPath(value) && (value.Kind() == jsontree.Null || a.Send[name].Style == "") {
			return nil, nil, fmt.Errorf(`%q goes into a URL, so it must be text or a number, and not empty, "." or ".."`, name)
		}
	}
	if err := a.checkSendable(budget, parameters, object); err != nil {
		return nil, nil, err
	}
	return parameters, newDocument(budget, object, len(parameters), a.schema), nil
}

func freeze(object map[string]any) (jsontext.Value, error) {
	text, err := encode(object)
	if err != nil {
		return nil, err
	}
	return action.Freeze(text)
}

func fitsInPath(value jsontree.Value) bool {
	text := value.Text()
	return value.Kind() != jsontree.Null && text != "" && text != "." && text != ".."
}

// FindText returns the first member of an object, by name, whose name or any string within it matches.
func (d *Document) FindText(budget *worklimit.Budget, pattern *Regexp) (member string, found bool) {
	budget.Spend(d.size / 16)
	test := func(text string) bool { return pattern.Matches(budget, text) }
	for _, value := range d.root.All {
		if test(value.Name()) || holdsText(value, test) {
			return value.Name(), true
		}
	}
	return "", false
}

func holdsText(value jsontree.Value, test func(string) bool) bool {
	for _, inner := range value.All {
		if value.Kind() == jsontree.Object && test(inner.Name()) || holdsText(inner, test) {
			return true
		}
	}
	return value.Kind() == jsontree.String && test(value.Text())
}

// Text returns an object's member if it is a string, and else "".
func (d *Document) Text(member string) string {
	if value, found := d.root.Get(member); found && value.Kind() == jsontree.String {
		return value.Text()
	}
	return ""
}
