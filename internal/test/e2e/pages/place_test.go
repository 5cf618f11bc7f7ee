package pages_test

import (
	"fmt"
	"html"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/account"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheNextCardOpensAfterAnAnswer(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	other, owner := w.Owner.NewAgent("support", "{}"), visitorOf(w, w.Owner)
	ids := []string{refund(agent, "A-1"), refund(agent, "A-2"), refund(agent, "A-3"), refund(other, "B-1")}
	for _, c := range [][2]string{{ids[1], "/inbox/" + ids[2]}, {ids[2], "/inbox/" + ids[3]}, {ids[3], "/inbox/" + ids[0]}, {ids[0], "/inbox"}} {
		Equal(t, "the next card", owner.post("/inbox/"+c[0]+"/answer", owner.get("/inbox/"+c[0]).form("answer", "reject")).location(), c[1])
	}
}

func TestTicksAndThePlaceSurvivePaging(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	var ids []string
	for n := range 53 {
		ids = append(ids, refundOf(agent, fmt.Sprint("A-", n), 100))
	}
	b := tabOf(t, w, w.Owner)
	b.open("/inbox?delegation=" + agent.Delegation)
	b.click(tickOf(ids[3]))
	b.follow("a[rel=next]")
	b.click(tickOf(ids[52]))
	b.follow("#row-" + ids[50] + " a")
	b.follow(reject)
	Equal(t, "the next card, on the second page", b.has("#row-"+ids[51]+".current"), true)
	Contains(t, b.text("#batch"), "2")
	b.follow("#batch")
	b.follow(approve)
	agent.Await(ids[3], action.Succeeded)
	agent.Await(ids[52], action.Succeeded)
	Equal(t, "back on the second page", b.has("#row-"+ids[51]), true)
	Equal(t, "ticks are left", b.has("#batch:not([hidden])"), false)
}

func TestAMemberIsOfferedOnlyWhatWillWork(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	s.Owner.NewToken(`["read"]`)
	member := visitorOf(s.World, s.Owner.Invite("max@acme.example", "member"))
	posts := regexp.MustCompile(`(?:method="post" |form)action="([^"]+)"`)
	allowed := regexp.MustCompile(`^/(kill-switch|signout|delegations|people/tokens|account/password|activity/verify|policy/explain|inbox/review|inbox/` + s.task + `/done)$`)
	for _, path := range s.pages() {
		body := member.get(path).body
		for _, match := range posts.FindAllStringSubmatch(body, -1) {
			// The settings of someone else's delegation are shown, disabled.
			if !allowed.MatchString(match[1]) && !strings.Contains(body, `<fieldset disabled aria-label="Settings"`) {
				t.Errorf("%s offers %s", path, match[1])
			}
		}
		Lacks(t, body, `name="answer"`, `type="checkbox" name="id"`, `id="save"`, `commandfor="finish"`)
	}
}

func TestRevokingATokenAndGivingUpARoleAskFirst(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	otto := w.Owner.Invite("otto@acme.example", "owner")
	token := otto.NewToken(`["read"]`)
	b := tabOf(t, w, otto)
	b.open("/people")
	b.click(`[commandfor^="revoke-"]`)
	token.Get("/v1/people").Want(http.StatusOK)
	b.follow(":modal .danger")
	token.Get("/v1/people").Want(http.StatusUnauthorized)

	b.click(`li:last-child [commandfor^="role-"]`)
	Contains(t, b.text(":modal"), "Give up your role as owner?")
	eval[string](b, find(":modal select")+`.value = "member"`)
	b.follow(":modal .danger")
	Contains(t, b.text(notice), "The role of otto@acme.example is member")
}

func TestChangingAndResettingAPassword(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	member := w.Owner.Invite("max@acme.example", "member")
	member.NewToken(`["read"]`)
	other, elsewhere, owner := visitorOf(w, member), w.SignIn("max@acme.example", "acme"), visitorOf(w, w.Owner)
	change := func(current, again string) string {
		return other.submit("/account/password", other.get("/account").form("current_password", current, "new_password", "a new one", "repeated_password", again)).body
	}
	Contains(t, change(Password, "a new on"), "differ")
	Contains(t, change("wrong", "a new one"), `class="flash bad"`, "Your account")
	elsewhere.Get("/v1/people").Want(http.StatusOK)
	Contains(t, change(Password, "a new one"), "Your password is changed")
	elsewhere.Get("/v1/people").Want(http.StatusUnauthorized)

	id := All[account.Person](w.Owner, "/v1/people")[0].ID
	link, locked := "/join?invite="+secretPattern.FindString(owner.submit("/people/"+id+"/reset", owner.get("/people").form()).body), newVisitor(t, w.URL)
	page := locked.get(link)
	Contains(t, page.body, "Choose a new password")
	Contains(t, locked.submit("/join", page.form("password", Password)).body, "Your API tokens", "<bdi>ci</bdi>", "Revoke")
}

func TestAnExpiredInvitationSaysSoAndIsSentAgain(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	guest := invite(w, "max@acme.example")
	w.Clock.Advance(8 * 24 * time.Hour)
	Contains(t, newVisitor(t, w.URL).get("/join?invite="+guest.Invite).body, "expired")
	owner := visitorOf(w, w.SignIn(OwnerEmail, "acme"))
	page := owner.get("/people")
	Contains(t, page.body, "the invitation has expired", "Send again")
	again := secretPattern.FindString(owner.submit("/people/"+guest.ID+"/reinvite", page.form()).body)
	Contains(t, newVisitor(t, w.URL).get("/join?invite="+again).want(http.StatusOK).body, "Your role is member")
}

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

func TestThePolicyEditorNumbersItsLines(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	b := tabOf(t, w, w.Owner)
	b.open("/policy")
	b.fill("#source", strings.Repeat("# A line.\n", 300))
	eval[int](b, find("#source")+".scrollTop = 4000")
	b.until(find(".line-numbers") + ".scrollTop === 4000")
	Contains(t, b.text(".line-numbers"), "\n300\n301\n")
	height := func(selector string) string {
		return eval[string](b, "getComputedStyle("+find(selector)+").lineHeight")
	}
	Equal(t, "the height of a line", height(".line-numbers"), height("#source"))
}
