package review_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/backtest"
	"github.com/countersign-gate/countersign/internal/evaluate/review"
)

func load(t *testing.T, region string, redacted bool) *workspace.File {
	t.Helper()
	file, err := workspace.LoadAsIs(workspace.Source{Name: "workspace", Data: []byte(`version: 1
workspace: {id: acme}
connectors:
  shop: {type: http, url: "https://shop.example", headers: {X-Region: ` + region + `}}
`)})
	if err == nil && redacted {
		file, err = file.Redacted()
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAValueThatOnlyAnOperatorCanRead(t *testing.T) {
	for _, c := range []struct {
		name, region  string
		redacted      bool
		summary       *backtest.Summary
		changes       int
		needsOperator bool
		want          string
	}{
		{"unchanged", "north", true, &backtest.Summary{}, 0, false, "[] []"},
		{"changed, for an operator", "south", false, nil, 2, true, "only a signed-in operator"},
		{"changed, for anyone else", "south", true, &backtest.Summary{NeedsOperator: true}, 1, true, "only an operator can read is changed"},
		{"with no backtest", "south", true, nil, 0, false, "were not compared"},
	} {
		r, err := review.Build(load(t, "north", c.redacted), load(t, c.region, false), c.summary)
		got := fmt.Sprint(r.Changes, r.Warnings)
		if err != nil || len(r.Changes) != c.changes || r.NeedsOperator != c.needsOperator || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %+v, %v", c.name, r, err)
		}
	}
}
