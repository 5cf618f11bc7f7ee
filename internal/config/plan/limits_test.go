package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/plan"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

func TestAPlanNamesScopesOnceThereAreTooManyActionsToList(t *testing.T) {
	const count = 1200
	withScope := func(scope string) *workspace.File {
		var actions, agents strings.Builder
		for i := range count {
			fmt.Fprintf(&actions, "  f.a%d: {connector: c, operation: GET /x, risk: read}\n", i)
			fmt.Fprintf(&agents, "  g%d: {scopes: [%s]}\n", i, scope)
		}
		file, err := workspace.Load(workspace.Source{Name: "w", Data: []byte("version: 1\nworkspace: {id: a}\n" +
			"connectors: {c: {type: http, url: 'https://x.example'}}\nactions:\n" + actions.String() + "agents:\n" + agents.String())})
		if err != nil {
			t.Fatal(err)
		}
		return file
	}
	text := fmt.Sprint(plan.Compare(withScope("f.a0"), withScope("f.*")))
	listed, named := strings.Count(text, "may now propose f.a1, "), strings.Count(text, "may propose f.* (before: f.a0)")
	if listed == 0 || named == 0 || listed+named != count {
		t.Errorf("%d agents have their actions listed, and %d their scopes named", listed, named)
	}
}
