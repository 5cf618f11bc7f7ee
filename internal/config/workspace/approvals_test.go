package workspace_test

import (
	"fmt"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func webhook(more string) string {
	return "webhooks: [{url: 'https://hooks.example/a', secret: {env: S}" + more + "}]"
}

func TestApprovalsAndTheirDefaults(t *testing.T) {
	for text, want := range map[string]string{
		"": "{[[delegator] [role:admin] [role:owner]] 24h0m0s 48h0m0s 168h0m0s true}",
		"approvals: {approvers: [[Ann@Acme.example, role:member]], insight_after: 1h, escalate_after: 2h, expire_after: 1d, pause: false}": "{[[ann@acme.example role:member]] 1h0m0s 2h0m0s 24h0m0s false}",
	} {
		if got := fmt.Sprint(mustLoad(t, base+text).Approvals); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", text, got, want)
		}
	}
}

func TestEveryEnforcedRuleHasItsSayOnApprovers(t *testing.T) {
	f := mustLoad(t, base+`rules:
  - {name: a, then: hold, quorum: 2}
  - {name: b, then: hold, approvers: [[b@acme.example]]}
  - {name: c, then: hold, approvers: [[c@acme.example]], quorum: 3}`)
	a, b, c := action.Match{Rule: "rule.a"}, action.Match{Rule: "rule.b"}, action.Match{Rule: "rule.c"}
	for want, matched := range map[string][]action.Match{
		"a":   {a},
		"abc": {a, b, c},
		"b":   {b, {Rule: "rule.c", Shadow: true}},
	} {
		got := ""
		for _, rule := range f.RulesOnApprovers(action.Verdict{Matched: matched}) {
			got += rule.Name
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestMistakesInApprovalsAndNotices(t *testing.T) {
	for _, c := range [][2]string{
		{"approvals: {escalate_afer: 1h}", `did you mean "escalate_after"?`},
		{"approvals: {insight_after: 0s}", "w.yaml:11:28"},
		{"approvals: {pause: never}", "true or false"},
		{"rules: [{name: r, then: hold, quorum: 0}]", "whole number from 1"},
		{"rules: [{name: r, then: hold, approvers: []}]", "at least one step"},
		{"rules: [{name: r, then: deny, quorum: 2}]", "only a rule that holds"},
		{"rules: [{name: r, then: hold, if: has(context.x), quorum: 2}]", "the agent writes the context"},
		{"rules: [{name: r, then: hold, if: has(context.x), approvers: [[delegator]]}]", "the agent writes the context"},
		{post("risk: write, schema: {properties: {iban: {}}}, sensitive: [ibam]"), `did you mean "iban"?`},
		{webhook(", events: [request.create]"), `did you mean "request.created"?`},
		{webhook(", events: []"), "name an event"},
		{webhook("}, {url: 'https://hooks.example/a', secret: {env: T}"), "two webhooks have this URL"},
		{"webhooks: [{url: 'https://hooks.example', secret: whsec_abc}]", "env"},
		{"webhooks: [{url: 'https://hooks.example'}]", "secret"},
		{"webhooks: [{url: 'ftp://hooks.example', secret: {env: S}}]", "https://host"},
		{"notify: {email: shop}", "not of the type smtp"},
		{"notify: {email: mial}", `"mial"`},
	} {
		_, err := load(base + c[0])
		wantError(t, c[0], err, c[1])
	}
}

func TestNoticesAndMaskingAreTheOperatorsPart(t *testing.T) {
	for _, c := range [][2]string{
		{"", webhook("")},
		{webhook(""), webhook(", events: [request.created]")},
		{"", "notify: {email: mail}"},
		{post("risk: write"), post("risk: write, sensitive: iban")},
	} {
		if mustLoad(t, base+c[0]).SameOperatorPart(mustLoad(t, base+c[1])) {
			t.Errorf("%q passes for %q", c[1], c[0])
		}
	}
}
