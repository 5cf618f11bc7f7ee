package expr

import (
	"math"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

// Document is a JSON value made ready for expressions.
type Document struct {
	Root  jsontree.Value
	value ref.Val
	// long holds the numbers that are too slow to convert each time.
	long map[jsontree.Value]ref.Val
	// size is that of its text.
	size int
}

// ParseDocument reads JSON that has no schema. Its error may be the budget's.
func ParseDocument(budget *worklimit.Budget, text jsontext.Value) (_ *Document, err error) {
	defer worklimit.Catch(&err)
	root, err := jsontree.Parse(budget, text)
	if err != nil {
		return nil, err
	}
	return NewDocument(budget, root, len(text)), nil
}

// NewDocument takes parsed JSON of so many bytes. A number has the type with which a schema has marked it, if any.
func NewDocument(budget *worklimit.Budget, root jsontree.Value, size int) *Document {
	d := &Document{Root: root, size: size}
	d.markInexact(budget, root)
	d.value = jsonValue{document: d}.wrap(root)
	return d
}

// markInexact marks the numbers that have no exact CEL value. Only an expression that reads such a number fails.
func (d *Document) markInexact(budget *worklimit.Budget, value jsontree.Value) {
	if text := value.Text(); value.Kind() == jsontree.Number && (len(text) > shortNumber || strings.ContainsAny(text, "eE")) {
		budget.Spend(10)
		converted, exact := convertNumber(text, value.Marks()&jsontree.MarkInteger != 0, value.Marks()&jsontree.MarkDouble != 0)
		if !exact {
			value.Mark(jsontree.MarkInexact)
			converted = types.WrapErr(errInexact)
		}
		if len(text) > shortNumber {
			if d.long == nil {
				d.long = map[jsontree.Value]ref.Val{}
			}
			d.long[value] = converted
		}
	}
	for _, inner := range value.All {
		d.markInexact(budget, inner)
		value.Mark(inner.Marks() & jsontree.MarkInexact)
	}
}

// inexactAt reports whether an inexact number lies at or below the path.
func (d *Document) inexactAt(path []string) bool {
	value, found := d.Root, true
	for ; found && len(path) > 0 && value.Kind() == jsontree.Object; path = path[1:] {
		value, found = value.Get(path[0])
	}
	return found && value.Marks()&jsontree.MarkInexact != 0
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
	digits, exponent := jsontree.Significand(text)
	if integer && !double && exponent >= 0 && exponent < 20 {
		whole, err := strconv.ParseInt(digits+strings.Repeat("0", exponent), 10, 64)
		return types.Int(whole), err == nil
	}
	nearest, err := strconv.ParseFloat(text, 64)
	if err != nil || math.Abs(nearest) >= largestDouble {
		return nil, false
	}
	heldDigits, heldExponent := jsontree.Significand(strconv.FormatFloat(nearest, 'e', -1, 64))
	return types.Double(nearest), heldDigits == digits && heldExponent == exponent
}

// FindText returns the first member of an object, by name, whose name or any string within it matches.
func (d *Document) FindText(budget *worklimit.Budget, pattern *worklimit.Regexp) (member string, found bool) {
	budget.Spend(d.size / 16)
	test := func(text string) bool { return pattern.Matches(budget, text) }
	for _, value := range d.Root.All {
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
	if value, found := d.Root.Get(member); found && value.Kind() == jsontree.String {
		return value.Text()
	}
	return ""
}
