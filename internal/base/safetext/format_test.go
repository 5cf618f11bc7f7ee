package safetext_test

import (
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/safetext"
)

func TestOnlyWhatStaysReadableIsIndented(t *testing.T) {
	deep, long := strings.Repeat("[", 3000)+strings.Repeat("]", 3000), "["+strings.Repeat(`{"a":1},`, 20_000)+"0]"
	for value, want := range map[string]string{`{"a":[1.50]}`: "{\n  \"a\": [\n    1.50\n  ]\n}", deep: deep, long: long} {
		if got := safetext.Indent([]byte(value)); got != want {
			t.Errorf("%.20s: got %.40q, which has %d bytes", value, got, len(got))
		}
	}
}
