package pages_test

import (
	"html"
	"net/http"
	"os/exec"
	"regexp"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/account"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestAnAdminTakesOverARemovedPersonsDelegation(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	agent, owner := w.Owner.Invite("max@acme.example", "member").NewAgent("support", "{}"), visitorOf(w, w.Owner)
	job := "/delegations/" + agent.Delegation
	owner.submit("/people/"+All[account.Person](w.Owner, "/v1/people")[0].ID+"/remove", owner.get("/people").form()).want(http.StatusOK)
	page := owner.get(job)
	Contains(t, page.body, "Paused", "Take it over")
	Lacks(t, page.body, ">Resume<")
	key := secretPattern.FindString(owner.submit(job+"/take-over", page.form()).body)
	(&Agent{Client: w.Client(key)}).Expect(action.Succeeded, "policy.read", "orders.get", `{"order_id":"A-1"}`)
}

func TestTheSampleProposalWorksForEachAgent(t *testing.T) {
	t.Parallel()
	Needs(t, "curl", "install it")
	w := Start(t, Edit(t, File, "  trusted:\n", `  refunder: {scopes: [payments.refund]}
  mailer: {scopes: [messaging.send]}
  filer: {scopes: [tasks.create]}
  asker: {scopes: [scopes.request]}
  writer: {scopes: [notes.create]}
  trusted:
`))
	w.Owner.Delegate("writer")
	owner := visitorOf(w, w.Owner)
	for agent, want := range map[string]string{
		"support": `"state":"held"`, "trusted": `"state":"held"`, "refunder": `"state":"held"`, "mailer": `"state":"held"`, "asker": `"state":"held"`,
		"filer": `"trace_id"`, "buyer": `"trace_id"`, "helper": `"decision":"permit"`,
		// All that it can do would run with nobody asked, so the sample has to be filled in first.
		"writer": `"status":400`,
	} {
		page := owner.submit("/delegations", owner.get("/delegations/new").form("agent", agent, "title", "A job"))
		var script string
		for _, command := range regexp.MustCompile(`(?s)<pre>(.*?)</pre>`).FindAllStringSubmatch(page.body, -1) {
			script += html.UnescapeString(command[1]) + "\n"
		}
		shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
		shell.Env = append(shell.Environ(), "no_proxy=*")
		output, err := shell.Output()
		Must(t, err)
		Contains(t, agent+string(output), want)
		Lacks(t, agent+string(output), `"deny"`)
	}
	Equal(t, "notes written", len(w.Shop.Calls("/notes")), 0)
}
