package action

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/currency"
)

// Amount is a sum of money in millionths of a currency's major unit.
type Amount int64

// MaxAmount is the largest amount: just under a million million major units.
const MaxAmount Amount = 1e18 - 1

const (
	amountDecimals = 6
	amountDigits   = 12
	perMajorUnit   = 1_000_000
)

var errAmountTooLarge = errors.New("the amount is too large: keep it under 1000000000000")

// ParseAmount reads a plain, non-negative decimal such as 19.99, exactly.
func ParseAmount(text string) (Amount, error) {
	whole, fraction, pointed := strings.Cut(text, ".")
	if !isDigits(whole) || pointed && !isDigits(fraction) {
		return 0, fmt.Errorf("%q is not an amount: %s", clip(text), amountHint(text))
	}
	whole, fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	if len(whole) > amountDigits {
		return 0, errAmountTooLarge
	}
	if len(fraction) > amountDecimals {
		return 0, fmt.Errorf("%q has more than %d decimals: round it", clip(text), amountDecimals)
	}
	var amount Amount
	for _, digit := range whole + fraction + strings.Repeat("0", amountDecimals-len(fraction)) {
		amount = amount*10 + Amount(digit-'0')
	}
	return amount, nil
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func amountHint(text string) string {
	switch {
	case strings.HasPrefix(text, "-"):
		return "it cannot be negative"
	case strings.Contains(text, ","):
		return "a comma is ambiguous, so leave out thousands separators and use a point for decimals, as in 1000.50"
	default:
		return "write a plain decimal with no symbol, currency, space or exponent, as in 1000.50"
	}
}

// RoundAmount rounds a number of major units to the nearest millionth, halves upward.
func RoundAmount(major *big.Rat) (Amount, error) {
	if major.Sign() < 0 {
		return 0, errors.New("the amount is negative: send zero or more")
	}
	return ParseAmount(major.FloatString(amountDecimals))
}

// Add returns the sum of two non-negative amounts, or [MaxAmount] where that is less.
func (a Amount) Add(b Amount) Amount {
	if b > 0 && a > MaxAmount-b {
		return MaxAmount
	}
	return a + b
}

// String returns the shortest plain decimal.
func (a Amount) String() string { return a.decimal(0) }

// decimal writes at least the given number of decimals, and more where the amount has them.
func (a Amount) decimal(atLeast int) string {
	sign, size := "", uint64(a)
	if a < 0 {
		sign, size = "-", -size
	}
	fraction := strconv.FormatUint(size%perMajorUnit+perMajorUnit, 10)[1:]
	fraction = fraction[:max(atLeast, len(strings.TrimRight(fraction, "0")))]
	whole := sign + strconv.FormatUint(size/perMajorUnit, 10)
	if fraction == "" {
		return whole
	}
	return whole + "." + fraction
}

// MarshalJSON writes the amount as a string, which no reader rounds.
func (a Amount) MarshalJSON() ([]byte, error) { return strconv.AppendQuote(nil, a.String()), nil }

// UnmarshalJSON reads a string, or a number digit for digit.
func (a *Amount) UnmarshalJSON(data []byte) error {
	text := string(data)
	if jsontext.Value(data).Kind() == '"' {
		if err := json.Unmarshal(data, &text); err != nil {
			return err
		}
	}
	amount, err := ParseAmount(text)
	if err != nil {
		return err
	}
	*a = amount
	return nil
}

// Money is an amount in one currency. Currencies are never converted.
type Money struct {
	Amount   Amount `json:"amount"`
	Currency string `json:"currency"`
}

// MarshalJSON writes the amount with at least the currency's usual decimals.
func (m Money) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Amount   string `json:"amount"`
		Currency string `json:"currency"`
	}{m.Digits(), m.Currency})
}

// Digits writes the amount alone, with at least the currency's usual decimals.
func (m Money) Digits() string { return m.Amount.decimal(Decimals(m.Currency)) }

var currencySigns = map[string]string{"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}

// String writes the money for people, as $19.99, ¥500 or KWD 1.500. It never rounds.
func (m Money) String() string {
	// Commas keep a person from misreading a large amount by a digit.
	digits := m.Digits()
	whole, _, _ := strings.Cut(digits, ".")
	for at := len(whole) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return cmp.Or(currencySigns[m.Currency], m.Currency+" ") + digits
}

// newerCurrencies are the ISO 4217 codes that x/text's tables may lack.
var newerCurrencies = []string{"MRU", "SLE", "STN", "UYW", "VED", "VES", "XCG", "ZWG"}

// ParseCurrency reads an ISO 4217 code in any case, and returns it in capitals.
func ParseCurrency(text string) (string, error) {
	code := strings.ToUpper(text)
	if len(text) == 3 && code != "XXX" {
		if _, err := currency.ParseISO(code); err == nil || slices.Contains(newerCurrencies, code) {
			return code, nil
		}
	}
	return "", fmt.Errorf("%q is not a currency: use a three-letter ISO 4217 code, such as USD", clip(text))
}

// Decimals returns the ISO 4217 exponent of a currency's minor unit. The table in x/text is about display instead,
// and would misread some minor amounts a hundredfold.
func Decimals(code string) int {
	switch code {
	case "BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG", "RWF", "UGX", "UYI", "VND", "VUV",
		"XAF", "XOF", "XPF":
		return 0
	case "BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND":
		return 3
	case "CLF", "UYW":
		return 4
	default:
		return 2
	}
}
