package workspace_test

import (
	"strings"
	"testing"
)

const linted = `actions:
  refund: {connector: shop, operation: POST /refund, floor: money, risk: spend}
  buy: {connector: shop, operation: POST /buy, risk: spend}
  wipe: {connector: shop, operation: POST /wipe, risk: destructive}
  edit: {connector: shop, operation: POST /edit, risk: write, changes: {kind: note, id: params.id}}
  maybe: {connector: shop, operation: POST /maybe, risk: write, when: [{if: params.paid, risk: spend}]}
agents:
  ops: {scopes: ["*"]}
  careful: {scopes: ["*"], risks: {write: hold, external_send: deny, destructive: deny}}
  guest: {within: ops, scopes: [buy]}
rules:
- name: r
`

func TestRulesThatDoNothingAreWarnedOf(t *testing.T) {
	for rule, want := range map[string]string{
		`then: deny; if: 1 > 2`:                                      "always false",
		`then: deny; if: params.?a.hasValue() && false`:              "always false",
		`then: hold; actions: [buy]; agents: [support]`:              "in scope",
		`then: permit; actions: [refund, wipe, scopes.request]`:      "always on the floor",
		`then: permit; actions: [orders.get]`:                        "none here to lift",
		`then: permit; actions: [buy]; agents: [guest]`:              "still stopped",
		`then: permit; actions: [edit]; agents: [careful]`:           "still stopped",
		`then: hold; if: context.?late.orValue(false)`:               "rests on context",
		`then: hold; if: context.shift == "late"`:                    "rests on context",
		`then: deny; if: has(params.a)`:                              "",
		`then: deny; if: params.?a.hasValue()`:                       "",
		`then: deny; if: '"a" in params || cost != null'`:            "",
		`then: deny; if: '"ops" in [agent]'`:                         "",
		`then: deny; if: '["ops"].exists(x, x == agent)'`:            "",
		`then: deny; if: to.exists(x, false) || to == ["a"]`:         "",
		`then: hold; actions: [refund]`:                              "",
		`then: permit; actions: [buy, refund]`:                       "",
		`then: permit; actions: [edit]; agents: [ops]`:               "",
		`then: permit; actions: [maybe]; agents: [ops]`:              "",
		`then: permit; actions: [tasks.create]`:                      "",
		`then: permit; actions: [messaging.send]; agents: [careful]`: "",
	} {
		got := mustLoad(t, base+linted+"  "+strings.ReplaceAll(rule, "; ", "\n  ")).Warnings
		if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0].Message, want)) {
			t.Errorf("%s: got %v, want %q", rule, got, want)
		}
	}
}
