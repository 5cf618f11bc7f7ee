package action_test

import (
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// What a pattern covers, it also matches.
func FuzzPatterns(f *testing.F) {
	f.Add("*.example.com", "*.a.example.com", "ann@b.a.example.com")
	f.Add("bücher.example", "Ann <ann@xn--bcher-kva.example>", "ann@BÜCHER.example")
	f.Add("*", "#general", "#general")
	f.Fuzz(func(t *testing.T, wide, narrow, text string) {
		outer, outerErr := action.ParsePattern(wide)
		inner, innerErr := action.ParsePattern(narrow)
		destinations, _ := action.ParseDestinations(text)
		covered := action.Patterns{outer}.Coverage()
		if outerErr != nil || innerErr != nil {
			return
		} else if !covered(outer) {
			t.Errorf("%s does not cover itself", outer)
		}
		for _, d := range destinations {
			if d.Kind != action.ToOther && covered(inner) && inner.Matches(d) && !outer.Matches(d) {
				t.Errorf("%s covers %s, but not %s", outer, inner, d)
			}
		}
	})
}
