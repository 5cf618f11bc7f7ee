package policytest_test

import (
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/countersign-gate/countersign/internal/evaluate/policytest"
)

func TestLargeDefaultsAreNotReadAgainForEveryTestOfThousands(t *testing.T) {
	files := fstest.MapFS{
		"w.yaml": {Data: []byte("version: 1\nworkspace: {id: a}\nagents: {a: {}}\n")},
		"w_test.yaml": {Data: []byte("workspace: w.yaml\ngiven: {lookup: " + strings.Repeat("a", 100_000) + "}\ntests:\n" +
			"- &t {name: t, agent: a, action: tasks.create, expect: {decision: deny}}\n" + strings.Repeat("- *t\n", 5000))},
	}
	if _, err := policytest.Run(files, "w_test.yaml", time.Time{}); err == nil || !strings.Contains(err.Error(), "limit of 32 MiB") {
		t.Errorf("got %v", err)
	}
}
