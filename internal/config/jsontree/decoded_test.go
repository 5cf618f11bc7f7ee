package jsontree_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

func TestEncodeSortsKeysAndKeepsDigits(t *testing.T) {
	for want, value := range map[string]any{
		`[9007199254740993,1.50,-0,1e2]`:   []any{jsontree.RawNumber("9007199254740993"), jsontree.RawNumber("1.50"), jsontree.RawNumber("-0"), jsontree.RawNumber("1e2")},
		`{"a":null,"b":{"c":[],"d":true}}`: map[string]any{"b": map[string]any{"d": true, "c": []any{}}, "a": nil},
		`"<é\n"`:                           "<é\n",
	} {
		if got, err := jsontree.Encode(value); string(got) != want {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}

func TestASignificandIsTheSameNumberWithoutTrailingZeros(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		text := fmt.Sprintf("%d.%03de%d", 10*random.IntN(40)-200, 10*random.IntN(20), random.IntN(9)-4)
		digits, exponent := jsontree.Significand(text)
		want, _ := new(big.Rat).SetString(text)
		got, _ := new(big.Rat).SetString(fmt.Sprintf("%se%d", digits, exponent))
		if got.Cmp(want) != 0 || digits != "0" && digits[len(digits)-1] == '0' {
			t.Fatalf("%s gives %se%d", text, digits, exponent)
		}
	}
}
