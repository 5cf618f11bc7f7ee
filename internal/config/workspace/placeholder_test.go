package workspace_test

import (
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// Each private value holds PRIV.
const withPrivateValues = bare + `# This comment stays.
connectors:
  flow: {type: mcp, command: [server, "PRIV \"1\"", 'PRIV''s', PRIV:3 , {env: DSN}, ""], env: {A: PRIVé, B: 007}}
  block:
    type: mcp
    command:
      - sh   # and so does this one
      - |
        PRIV one

          two # not a comment
      - PRIV folded
        over lines
      - "PRIV quoted
        over lines"
    env: &shared
      ZONE: &zone PRIV-zone
  again: {type: mcp, command: [server, *zone], env: *shared}
  shop:
    type: http
    url: https://shop.example/PRIV?tenant=PRIV
    headers: {X-Account: PRIV, Authorization: {env: SHOP}}
  mail: {type: smtp, url: "smtp://mail.example", from: a@b.example, username: PRIV, password: {env: PW}}
---
engine: {type: opa, url: "https://opa.example/v1/data/PRIV"}
webhooks:
  - {url: "https://hook.example/PRIV1", secret: {env: S}}
  - {url: "https://hook.example/PRIV2", secret: {env: S}}
`

func redacted(t *testing.T, text string) (inForce *workspace.File, shown string) {
	t.Helper()
	inForce = loadAsIs(t, text)
	file, err := inForce.Redacted()
	if err != nil {
		t.Fatal(err)
	}
	if shown = string(file.Text()); strings.Contains(shown, "PRIV") || !file.HasPlaceholders() || inForce.HasPlaceholders() {
		t.Fatalf("shown:\n%s", shown)
	}
	return inForce, shown
}

func TestPlaceholdersResolveToTheVeryText(t *testing.T) {
	inForce, shown := redacted(t, withPrivateValues)
	for _, kept := range []string{"# This comment stays.", "- sh   # and so does this one", `"https://shop.example/(hidden:connectors.shop.url)"`, "{env: SHOP}", "*shared"} {
		if !strings.Contains(shown, kept) {
			t.Errorf("%s is not in:\n%s", kept, shown)
		}
	}
	const rule = "rules: [{name: r, then: deny}]\n"
	resolved, err := loadAsIs(t, shown+rule).Resolve(inForce)
	if err != nil {
		t.Fatal(err)
	}
	if got := string(resolved.Text()); got != string(inForce.Text())+rule || !resolved.SameOperatorPart(inForce) {
		t.Errorf("resolved:\n%s", got)
	}
	if again, _ := workspace.Redact([]byte(shown)); string(again) != shown {
		t.Errorf("redacted twice:\n%s", again)
	}
}

func TestAMovedPlaceholderGivesNothingAway(t *testing.T) {
	inForce, shown := redacted(t, withPrivateValues)
	const account = `"(hidden:connectors.shop.headers.X-Account)"`
	for _, move := range [][2]string{
		{"X-Account: ", "X-Other: "}, {"shop.example", "other.example"}, {`"(hidden:connectors.flow.env.A)"`, account}, {"  flow:", "  renamed:"},
	} {
		if _, err := loadAsIs(t, strings.Replace(shown, move[0], move[1], 1)).Resolve(inForce); err == nil || strings.Contains(err.Error(), "PRIV") {
			t.Errorf("%s: %v", move, err)
		}
	}
	for _, name := range []string{account, "*account"} {
		text := strings.NewReplacer("workspace: {id: a}\n", "", "X-Account: ", "X-Account: &account ", "---\n", "workspace: {id: a, name: "+name+"}\n---\n").Replace(shown)
		resolved, err := loadAsIs(t, text).Resolve(inForce)
		if err != nil || strings.Contains(resolved.Name, "PRIV") || !resolved.SameOperatorPart(inForce) {
			t.Errorf("name: %s: %v", name, err)
		}
	}
}

func TestACommentThatHoldsACredentialIsNotShown(t *testing.T) {
	_, shown := redacted(t, bare+`# The token: ask Ann.
connectors:
  c:
    type: mcp
    # command: [server, "postgres://app:PRIV1234@db/shop"]
    command: [server, tenant-PRIV-77] # was tenant-PRIV-77
actions:
  x:
    connector: c
    operation: x
    risk: read
    description: |
      # For example, token=abc123456`)
	if !strings.Contains(shown, "# The token: ask Ann.") || !strings.Contains(shown, "token=abc123456") {
		t.Error(shown)
	}
}

func TestAnUnchangedSectionIsNotRefusedForItsPlaceholders(t *testing.T) {
	stored := bare + `connectors: {c: {type: mcp, command: [server, --api-key, PRIV]}, d: {type: slack, url: "http://x.invalid", token: {env: T}}}` + "\n"
	inForce, shown := redacted(t, stored)
	for _, pair := range [][2]string{{stored, shown}, {shown, stored}, {shown, shown}} {
		if err := loadAsIs(t, pair[0]+"agents: {a: {scopes: []}}").CheckSince(loadAsIs(t, pair[1])); err != nil {
			t.Error(err)
		}
	}
	if loadAsIs(t, strings.Replace(shown, "type: slack", "type: slack, timeout: 1s", 1)).CheckSince(inForce) == nil {
		t.Error("a changed section passed")
	}
}
