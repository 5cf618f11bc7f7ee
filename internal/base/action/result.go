package action

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on a service's result, beside its size. Past them, clients and exports could not read it, or only at great cost.
const (
	MaxResultDepth = 128
	// maxResultKeys counts the keys of an object and of those around it, which a parser keeps to find one that comes twice.
	maxResultKeys = 100_000
)

// Limits on a result that rules or expressions read, which takes some hundred bytes for each value.
const (
	MaxLookupBytes     = 1 << 20
	MaxEvaluatedValues = 50_000
)

// ErrNotJSON is what [CheckResult] says of a text that is not JSON at all.
var ErrNotJSON = errors.New("it is not JSON")

// CheckResult counts the values of a result, and says why it cannot be kept if it cannot. Its errors quote nothing. It allows
// duplicate keys, and bytes that are not UTF-8.
func CheckResult(result jsontext.Value) (values int, err error) {
	scanner := jsontext.NewDecoder(bytes.NewBuffer(result), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for keys := 0; values == 0 || scanner.StackDepth() > 0; {
		container, count := scanner.StackIndex(scanner.StackDepth())
		from := scanner.InputOffset()
		token, err := scanner.ReadToken()
		switch kind := token.Kind(); {
		case err != nil:
			return values, ErrNotJSON
		case kind == '}':
			keys -= int(count / 2)
		case kind == ']':
		case container == '{' && count%2 == 0:
			if keys++; keys > maxResultKeys {
				return values, fmt.Errorf("it has an object of over %d keys; ask for less at a time", maxResultKeys)
			}
		case scanner.StackDepth() > MaxResultDepth:
			return values, fmt.Errorf("it is nested deeper than %d levels", MaxResultDepth)
		case kind == '0' && scanner.InputOffset()-from > maxExponentDigits+2 && outOfRange(token.String()):
			return values, fmt.Errorf("it has a number of over %d characters, or with an exponent of over %d digits", maxNumberBytes, maxExponentDigits)
		default:
			values++
		}
	}
	if len(bytes.TrimLeft(result[scanner.InputOffset():], " \t\r\n")) > 0 {
		return values, ErrNotJSON
	}
	return values, nil
}
