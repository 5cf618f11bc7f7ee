package strictyaml_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

func TestARepairIsReportedAndChangesNoValidText(t *testing.T) {
	pieces := append(strings.Split("a~b: ~: ~:~- ~-~[~]~{~}~,~\"~'~ #~|~>-~&x ~*x~?~\\~é~ ~\t", "~"), "\n", "\n ", "\n  ", "\nc: ")
	random, repairs := rand.New(rand.NewPCG(1, 2)), 0
	for range 5000 {
		text := "k: "
		for range 1 + random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}
		stored, fresh := strictyaml.Reader{Stored: true}, strictyaml.Reader{}
		got, want := strictyaml.Write(stored.Parse("f", text)), strictyaml.Write(fresh.Parse("f", text))
		repairs += len(stored.Repaired)
		if fresh.Err() == nil && (got != want || stored.Repaired != nil) || fresh.Err() != nil && stored.Err() == nil && stored.Repaired == nil {
			t.Errorf("%q: stored %q with %v, new %q with %v", text, got, stored.Repaired, want, fresh.Err())
		}
	}
	if repairs < 100 {
		t.Errorf("only %d texts were repaired", repairs)
	}
}

func TestAKeyIndentedWithATabIsNotRepaired(t *testing.T) {
	r := strictyaml.Reader{Stored: true}
	if r.Parse("f", "a:\n\tb: 1\n"); r.Err() == nil {
		t.Error("it was accepted")
	}
}
