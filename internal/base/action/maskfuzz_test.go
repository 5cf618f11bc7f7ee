package action_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func TestMaskingTakesFewAllocationsForEachValue(t *testing.T) {
	const count = 20_000
	var names, values, items []string
	for i := range count {
		names, values = append(names, fmt.Sprintf("rows.secret%d", i)), append(values, fmt.Sprintf(`"v%06d"`, i))
		items = append(items, fmt.Sprintf(`{"secret%d":"w%06d","open":1}`, i, i))
	}
	parameters := jsontext.Value(`{"list":[` + strings.Join(values, ",") + `],"rows":[` + strings.Join(items, ",") + `]}`)
	var shown, echoed jsontext.Value
	allocations := testing.AllocsPerRun(1, func() {
		mask := action.NewMask(append(names, "list"), parameters)
		shown, echoed = mask.Parameters(parameters), mask.JSON(parameters)
	})
	if allocations > 30*count {
		t.Errorf("%.0f allocations for %d paths and values", allocations, count)
	}
	if got := [2]int{strings.Count(string(shown), action.Masked), strings.Count(string(echoed), action.Masked)}; got != [2]int{count + 1, 2 * count} {
		t.Errorf("masked: %v", got)
	}
}

// FuzzEchoes holds the mask against a search for each value in turn. Digits have one spelling.
func FuzzEchoes(f *testing.F) {
	f.Add("123,1234,12345678901234567890,77", "a123451234567890123456789é77")
	f.Fuzz(func(t *testing.T, list, text string) {
		values := strings.FieldsFunc(list, func(r rune) bool { return r < '0' || r > '9' })
		parameters, err := json.Marshal(map[string][]string{"s": values})
		if err != nil || !utf8.ValidString(text) || len(text) > 10_000 {
			return
		}
		var want strings.Builder
		for rest := text; rest != ""; {
			longest := 0
			for _, value := range values {
				same := 0
				for same < min(len(value), len(rest)) && value[same] == rest[same] {
					same++
				}
				if same >= 16 || same == len(value) && same >= 3 {
					longest = max(longest, same)
				}
			}
			if longest > 0 {
				want.WriteString(action.Masked)
			} else {
				want.WriteByte(rest[0])
			}
			rest = rest[max(longest, 1):]
		}
		if got := action.NewMask([]string{"s"}, parameters).Text(text); got != want.String() {
			t.Fatalf("got %q, want %q", got, want.String())
		}
	})
}

// FuzzPaths checks that masking leaves JSON with nothing sensitive in it, and that unmasking undoes it.
func FuzzPaths(f *testing.F) {
	f.Add("a.b,c[],*.d", []byte(`{"a":[{"b":"secret"},[{"b":1}]],"c":[1,2],"e":{"d":"{x"}}`))
	f.Fuzz(func(t *testing.T, list string, document []byte) {
		names := strings.Split(list, ",")
		mask := action.NewMask(names, document)
		shown, echoed := mask.Parameters(document), mask.JSON(document)
		if _, err := action.CheckResult(document); err == nil && !jsontext.Value(document).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
			t.Fatalf("%q passes for a result", document)
		}
		frozen, err := action.Freeze(document)
		if err != nil || strings.Contains(string(frozen), action.Masked) {
			return
		}
		if !shown.IsValid() || !echoed.IsValid() {
			t.Fatalf("not JSON: %s, %s", shown, echoed)
		}
		shown = mask.Parameters(frozen)
		for _, value := range action.ValuesAt(names, shown) {
			if string(value) != `"`+action.Masked+`"` {
				t.Fatalf("%s is left in %s", value, shown)
			}
		}
		if back, err := mask.Unmask(shown, frozen); err != nil || string(back) != string(frozen) {
			t.Fatalf("%s came back as %s: %v", frozen, back, err)
		}
	})
}
