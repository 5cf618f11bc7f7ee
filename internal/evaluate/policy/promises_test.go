package policy_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/policy"
)

// TestMain fixes the properties' seed. -rapid.seed and -rapid.checks on the command line still win.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "150", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

const floorCatalog = `actions:
  money: {connector: shop, operation: POST /a, risk: read, floor: money, cost: {amount: "0", unit: major}}
  update: {connector: shop, operation: PUT /a, risk: destructive}
  admin: {connector: shop, operation: POST /a, risk: admin}
  permissions: {connector: shop, operation: POST /a, risk: write, floor: permissions}
  commitment: {connector: shop, operation: POST /a, risk: write, floor: commitment}
  publish: {connector: shop, operation: POST /a, risk: write, draft: true, when: [{if: params.public, floor: publish}]}
  other_workspace: {connector: shop, operation: GET /a, risk: read, floor: other_workspace}
`

func floorProposals() []action.Proposal {
	return []action.Proposal{
		propose("mail", `{"bcc":"new@x.example","body":"","subject":"","to":"known@x.example"}`),
		propose("money", `{}`), propose("update", `{}`), propose("delete", `{"id":"theirs"}`), propose("admin", `{}`),
		propose("permissions", `{}`), propose("commitment", `{}`), propose("publish", `{"public":true}`),
		propose("other_workspace", `{}`), propose(action.RequestScope, `{"scope":"*","why":""}`),
	}
}

func allProposals() []action.Proposal {
	return append(floorProposals(), propose("read", `{}`), propose("write", `{}`), propose("buy", `{"amount":500}`),
		propose("delete", `{"id":"mine"}`), propose("mail", `{"body":"","subject":"","to":"known@x.example"}`))
}

func pick[T any](t *rapid.T, label string, options ...T) T {
	return rapid.SampledFrom(options).Draw(t, label)
}

// someFile leans toward loose policies, where a mistake would show. It returns the same file without the rules that
// read the context, too.
func someFile(t *rapid.T) (full, deaf *workspace.File) {
	var text, contextRules strings.Builder
	fmt.Fprintf(&text, floorCatalog+"workspace: {shadow: %t, precedence: %s}\nagents:\n",
		pick(t, "shadow", false, false, true), pick(t, "precedence", "strictest", "first"))
	for _, agent := range []string{"a: {" + pick(t, "within", "", "", "within: b, "), "b: {"} {
		fmt.Fprintf(&text, "  %sscopes: ['*'], shadow: %t, %s%s%srisks: {", agent, pick(t, "shadow", false, false, true),
			pick(t, "destinations", "destinations: ['*'], ", "destinations: ['*'], ", ""),
			pick(t, "budget", "", "", "budget: {cap: 10, per: day}, "), pick(t, "hours", "", "", "", "hours: {days: [sun]}, "))
		for _, risk := range action.Risks() {
			fmt.Fprintf(&text, "%s: %s, ", risk, pick(t, "risk", "permit", "permit", "permit", "hold", "deny"))
		}
		text.WriteString("}}\n")
	}
	for i := range rapid.IntRange(0, 4).Draw(t, "rules") {
		into, then, condition := &text, pick(t, "then", "permit", "permit", "hold", "deny"), someCondition(t)
		if then != "permit" && pick(t, "reads context", true, false) {
			into, condition = &contextRules, someContextCondition(t)
		}
		fmt.Fprintf(into, "---\nrules: [{name: r%d, then: %s, shadow: %t, %sif: %q}]\n",
			i, then, pick(t, "shadow", false, true), pick(t, "agents", "", "agents: [a], ", "agents: [b], "), condition)
	}
	return load(t, text.String()+contextRules.String()), load(t, text.String())
}

func someCondition(t *rapid.T) string {
	return pick(t, "if", "true", "true", "false", `"spend" in risks`, "agent == 'b'", "now.getHours() > 9", "cost.amount > 1")
}

func someContextCondition(t *rapid.T) string {
	return pick(t, "if", "context.?approved.orValue(false)", "!context.?approved.orValue(false)", "size(context) == 0", "has(context.risk)")
}

func someContext(t *rapid.T) jsontext.Value {
	return jsontext.Value(pick(t, "context", `{}`, `{"approved":true}`, `{"approved":false}`, `{"approved":1e999}`,
		`{"contacted":["new@x.example"],"first_run":false,"risk":"read"}`))
}

func someToggles(t *rapid.T) action.Toggles {
	amounts := []*action.Amount{nil, new(action.Amount(0)), new(action.Amount(6e6)), new(action.MaxAmount)}
	return action.Toggles{AskBeforeExternal: pick(t, "external", false, true), StopWhileWaiting: pick(t, "waiting", false, true),
		AskOver: pick(t, "ask_over", amounts...), Cap: pick(t, "cap", amounts...)}
}

func someCampaigns(t *rapid.T) []action.Campaign {
	campaigns := make([]action.Campaign, rapid.IntRange(0, 2).Draw(t, "campaigns"))
	for i := range campaigns {
		campaigns[i] = action.Campaign{
			Name:    pick(t, "name", "c", "d", "e", action.KillSwitch),
			Then:    pick(t, "then", action.Hold, action.Hold, action.Deny, action.Permit),
			If:      pick(t, "if", "", someCondition(t), someContextCondition(t)),
			Actions: pick(t, "actions", nil, []string{"write", "money"}),
			Agents:  pick(t, "agents", nil, []string{"b"}),
		}
	}
	return campaigns
}

func someState(t *rapid.T) action.PolicyState {
	s := action.PolicyState{
		FirstRun: pick(t, "first run", false, false, true), Answering: pick(t, "answering", false, true),
		OpenRequests: pick(t, "open", 0, 1, policy.MaxOpenRequests),
		Contacted:    []string{"known@x.example"}, Created: []action.Record{{Connector: "shop", Kind: "note", ID: "mine"}},
	}
	for _, agent := range []string{"", "a", "b"} {
		s.Budgets = append(s.Budgets, action.BudgetState{Agent: agent,
			Spent: pick[action.Amount](t, "spent", 0, 4e6, 9e6), CheckpointPassed: pick(t, "passed", false, true)})
	}
	if pick(t, "controls", false, true) {
		s.Toggles, s.Campaigns = someToggles(t), someCampaigns(t)
	}
	return s
}

// strictness ranks a hold that carries a deny as a deny, since nobody can approve it.
func strictness(v action.Verdict) int {
	if _, blocked := v.Blocker(); blocked || v.Enforced == action.Deny {
		return 2
	}
	if v.Enforced == action.Permit {
		return 0
	}
	return 1
}

func noLooser(t *rapid.T, p action.Proposal, with, without action.Verdict) {
	if strictness(with) < strictness(without) || with.Enforced == action.Permit && without.Enforced != action.Permit {
		t.Fatalf("%s %s went from %s to %s", p.Action, p.Parameters, brief(without), brief(with))
	}
}

func TestPromise2NothingLetsAFloorActionRun(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, _ := someFile(t)
		state, context := someState(t), someContext(t)
		proposals := floorProposals()
		if state.FirstRun {
			proposals = append(proposals, propose("write", `{}`))
		}
		for _, p := range proposals {
			p.Context = context
			prepared := prepare(f, p)
			v := policy.Evaluate(prepared, state, now)
			if !prepared.Valid() || v.Enforced == action.Permit || v.Decision == action.Permit {
				t.Fatalf("%s: %s", p.Action, brief(v))
			}
		}
	})
}

func TestPromise2TogglesAndCampaignsOnlyTighten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, _ := someFile(t)
		bare, context := someState(t), someContext(t)
		bare.Toggles, bare.Campaigns = action.Toggles{}, nil
		toggled, campaigned := bare, bare
		toggled.Toggles, campaigned.Campaigns = someToggles(t), someCampaigns(t)
		for _, p := range allProposals() {
			p.Context = context
			prepared := prepare(f, p)
			without := policy.Evaluate(prepared, bare, now)
			noLooser(t, p, policy.Evaluate(prepared, toggled, now), without)
			noLooser(t, p, policy.Evaluate(prepared, campaigned, now), without)
		}
	})
}

func TestPromise6AContextOnlyTightens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, deaf := someFile(t)
		state, context := someState(t), someContext(t)
		for _, p := range allProposals() {
			silent, unheard := policy.Evaluate(prepare(f, p), state, now), policy.Evaluate(prepare(deaf, p), state, now)
			p.Context = context
			with := policy.Evaluate(prepare(f, p), state, now)
			noLooser(t, p, with, silent)
			noLooser(t, p, with, unheard)
		}
	})
}
