package jsontree

import (
	stdjson "encoding/json"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// RawNumber is a number as it was written. Decoded JSON is nil, bool, string, RawNumber, []any or map[string]any, as the
// schema library has it.
type RawNumber = stdjson.Number

var encoding = json.JoinOptions(json.Deterministic(true), json.WithMarshalers(json.MarshalToFunc(func(e *jsontext.Encoder, n RawNumber) error {
	return e.WriteValue(jsontext.Value(n))
})))

// Encode writes decoded JSON, with its keys sorted and its numbers digit for digit.
func Encode(value any) (jsontext.Value, error) { return json.Marshal(value, encoding) }

// Steps is about the steps that comparing or copying a decoded value takes.
func Steps(value any) int {
	size := 4
	switch value := value.(type) {
	case string:
		size += len(value) / 32
	case []any:
		for _, item := range value {
			size += Steps(item)
		}
	case map[string]any:
		for _, member := range value {
			size += 4 + Steps(member)
		}
	}
	return size
}

// Significand writes a number as digits × 10^exponent, in the one way that has no zeros at either end.
func Significand(text string) (digits string, exponent int) {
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
