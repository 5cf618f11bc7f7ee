package action_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func wantError(t *testing.T, input string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80q: got %v, want an error with %q", input, err, want)
	}
}

func TestAmountsAreExact(t *testing.T) {
	for text, want := range map[string]action.Amount{
		"0": 0, "19.99": 19_990_000, "010": 10_000_000, "0.000001": 1, "1.50000000": 1_500_000,
		"999999999999.999999": action.MaxAmount,
	} {
		if got, err := action.ParseAmount(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"1,000.00": "comma", "19,99": "comma", "-1": "negative", "1e3": "exponent", "$5": "symbol", "": "plain decimal",
		"1.": "plain decimal", "1x1": "plain decimal", "0.0000001": "more than 6 decimals", "1000000000000": "too large",
		"18446744073709551617": "too large",
	} {
		_, err := action.ParseAmount(text)
		wantError(t, text, err, want)
	}
}

func TestSumsSaturate(t *testing.T) {
	var sum action.Amount
	for range 100 {
		sum = sum.Add(action.MaxAmount - 1)
	}
	if sum != action.MaxAmount || action.Amount(1).Add(2) != 3 {
		t.Errorf("got %d", sum)
	}
}

func TestRoundingIsToTheNearestMillionth(t *testing.T) {
	if got, err := action.RoundAmount(big.NewRat(2, 3)); got != 666_667 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	_, err := action.RoundAmount(big.NewRat(-1, 1e9))
	wantError(t, "a tiny debt", err, "negative")
}

func TestMoneyKeepsItsCurrencysDecimals(t *testing.T) {
	for _, c := range []struct{ in, wire, shown string }{
		{`{"amount":19.9,"currency":"USD"}`, "19.90", "$19.90"},
		{`{"amount":"500","currency":"JPY"}`, "500", "¥500"},
		{`{"amount":"1.5","currency":"KWD"}`, "1.500", "KWD 1.500"},
		{`{"amount":0.0025,"currency":"USD"}`, "0.0025", "$0.0025"},
		{`{"amount":999999999999.999999,"currency":"CAD"}`, "999999999999.999999", "CAD 999,999,999,999.999999"},
	} {
		var m action.Money
		if err := json.Unmarshal([]byte(c.in), &m); err != nil {
			t.Fatal(err)
		}
		wire, err := json.Marshal(m)
		if want := `{"amount":"` + c.wire + `","currency":"` + m.Currency + `"}`; string(wire) != want || err != nil || m.String() != c.shown {
			t.Errorf("%s: got %s, %s, %v", c.in, wire, m, err)
		}
	}
	for _, text := range []string{`null`, `true`, `-1`, `"1,5"`} {
		wantError(t, text, json.Unmarshal([]byte(text), new(action.Amount)), "not an amount")
	}
}

func TestCurrencies(t *testing.T) {
	for _, code := range []string{"usd", "Eur", "ves"} {
		if got, err := action.ParseCurrency(code); got != strings.ToUpper(code) || err != nil {
			t.Errorf("%s: got %s, %v", code, got, err)
		}
	}
	for _, code := range []string{"", "$", "dollars", "XXX", "ABC", "uſd"} {
		_, err := action.ParseCurrency(code)
		wantError(t, code, err, "ISO 4217")
	}
	yen := action.Facts{Cost: &action.Money{Amount: 1, Currency: "JPY"}}
	if _, known := yen.CostIn("USD"); known {
		t.Error("yen were counted as dollars")
	}
}

func FuzzParseAmount(f *testing.F) {
	for _, seed := range []string{"19.99", "1,000.00", "999999999999.999999", "-0", "00.10"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		amount, err := action.ParseAmount(text)
		if err != nil {
			return
		}
		if exact, ok := new(big.Rat).SetString(text); !ok || exact.Cmp(big.NewRat(int64(amount), 1e6)) != 0 {
			t.Fatalf("%q was read as %s", text, amount)
		}
		if again, err := action.ParseAmount(amount.String()); again != amount || err != nil {
			t.Fatalf("%s was read back as %s, %v", amount, again, err)
		}
	})
}
