package compat_test

import (
	"strings"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// upgradeSteps gives each intended break some words of its upgrade step in the changelog.
var upgradeSteps = map[string]string{}

func checkBreak(t *testing.T, broken string) {
	t.Helper()
	if !hasUpgradeStep(read(t, "..", "..", "..", "CHANGELOG.md"), upgradeSteps[broken]) {
		t.Errorf("%s\nUndo that, or if users gain from it, add an upgrade step to CHANGELOG.md and name it in upgradeSteps.", broken)
	}
}

func hasUpgradeStep(changelog, words string) bool {
	for _, section := range strings.Split(changelog, "\n#") {
		if strings.HasPrefix(section, "## Upgrade steps\n") && words != "" && strings.Contains(section, words) {
			return true
		}
	}
	return false
}

func TestOnlyAnUpgradeStepExcusesABreak(t *testing.T) {
	changelog := read(t, "..", "..", "..", "CHANGELOG.md")
	for words, excused := range map[string]bool{"Add `--overwrite`": true, "": false, "A double click": false} {
		Equal(t, words, hasUpgradeStep(changelog, words), excused)
	}
}
