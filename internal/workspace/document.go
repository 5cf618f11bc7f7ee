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
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/countersign-gate/countersign/internal/action"
)

// Document is a JSON value made ready for expressions.
type Document struct {
	// written has the numbers as text. converted has CEL values for leaves, and value wraps it.
	written, converted any
	value              ref.Val
	// inexact says that some number has no exact CEL value. Only an expression that reads that number fails.
	inexact bool
}

// NewDocument reads JSON that has no schema.
func NewDocument(text jsontext.Value) (*Document, error) {
	written, err := decode(text)
	if err != nil {
		return nil, err
	}
	return newDocument(written, nil), nil
}

func newDocument(written any, s *schema) *Document {
	d := &Document{written: written}
	if s == nil {
		d.converted = d.convert(written, &schema{}, nil)
	} else {
		d.converted = d.convert(written, s, s.possible[s.root])
	}
	d.value = types.DefaultTypeAdapter.NativeToValue(d.converted)
	return d
}

func (d *Document) convert(value any, s *schema, of shape) any {
	switch value := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, member := range value {
			object[key] = d.convert(member, s, s.possible.member(of, key))
		}
		return object
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = d.convert(item, s, s.possible.item(of, i))
		}
		return list
	case number:
		integer, double := false, false
		for _, part := range of {
			integer, double = integer || s.integers[part], double || s.numbers[part]
		}
		converted, exact := convertNumber(string(value), integer, double)
		if !exact {
			d.inexact = true
			return types.WrapErr(errors.New("the number cannot be held exactly"))
		}
		return converted
	case string:
		return types.String(value)
	case bool:
		return types.Bool(value)
	}
	return types.NullValue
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
	object, err := decodeObject(parameters)
	if err != nil {
		return nil, nil, err
	}
	if s := a.schema; s != nil {
		filled := 0
		if s.hasDefaults {
			if err := s.fill(object, s.certain[s.root], &filled); err != nil {
				return nil, nil, err
			}
		}
		if filled > 0 {
			if parameters, err = freeze(object); err != nil {
				return nil, nil, err
			}
		}
		if err := s.root.Validate(object); err != nil {
			return nil, nil, schemaError(err)
		}
	}
	for _, name := range a.pathParameters {
		if value := object[name]; !fitsInPath(value) && (value == nil || a.Send[name].Style == "") {
			return nil, nil, fmt.Errorf(`%q goes into a URL, so it must be text or a number, and not empty, "." or ".."`, name)
		}
	}
	if err := a.checkSendable(parameters); err != nil {
		return nil, nil, err
	}
	return parameters, newDocument(object, a.schema), nil
}

func freeze(object map[string]any) (jsontext.Value, error) {
	text, err := encode(object)
	if err != nil {
		return nil, err
	}
	return action.Freeze(text)
}

func schemaError(err error) error {
	const mostShown = 3
	var invalid *jsonschema.ValidationError
	if !errors.As(err, &invalid) {
		return err
	}
	var reasons []string
	all := causes(invalid)
	for _, cause := range all[:min(len(all), mostShown)] {
		reasons = append(reasons, explain(cause))
	}
	if len(invalid.Causes) == 1 && len(reasons) > 1 {
		switch invalid.Causes[0].ErrorKind.(type) {
		case *kind.AnyOf, *kind.OneOf:
			return errors.New("they fit none of the schema's alternatives, of which one is enough: " + strings.Join(reasons, "; "))
		}
	}
	return errors.New(strings.Join(reasons, "; "))
}

func fitsInPath(value any) bool {
	switch value := value.(type) {
	case string:
		return value != "" && value != "." && value != ".."
	case number, bool:
		return true
	}
	return false
}

// FindText returns the first member of an object, by name, whose name or any string within it passes the test.
func (d *Document) FindText(test func(string) bool) (member string, found bool) {
	object, _ := d.written.(map[string]any)
	for name, value := range object {
		if (!found || name < member) && (test(name) || holdsText(value, test)) {
			member, found = name, true
		}
	}
	return member, found
}

func holdsText(value any, test func(string) bool) bool {
	switch value := value.(type) {
	case string:
		return test(value)
	case []any:
		for _, item := range value {
			if holdsText(item, test) {
				return true
			}
		}
	case map[string]any:
		for name, member := range value {
			if test(name) || holdsText(member, test) {
				return true
			}
		}
	}
	return false
}

// Text returns an object's member if it is a string, and else "".
func (d *Document) Text(member string) string {
	object, _ := d.written.(map[string]any)
	text, _ := object[member].(string)
	return text
}
