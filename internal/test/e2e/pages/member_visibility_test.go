package pages_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// crawl follows every link from the given ones, and returns the pages, and the addresses that are not pages.
func (v *visitor) crawl(from ...string) (pages map[string]reply, rest []string) {
	pages = map[string]reply{}
	for queue := from; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if _, seen := pages[path]; seen || slices.Contains(rest, path) || !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "/static") {
			continue
		}
		if page := v.get(path); page.status == http.StatusOK {
			pages[path] = page
			queue = append(queue, page.links()...)
		} else {
			rest = append(rest, path)
		}
	}
	return pages, rest
}

func TestNoPageShowsAMemberWhatIsAnothers(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(TwoTeamsFile(t))
		member := w.Owner.Invite("mo@acme.example", "member")
		others, mo := w.PlantOthers(), visitorOf(w, member)
		member.NewAgent("support", "{}").Expect(action.Held, "floor.money", "payments.refund", `{"order_id":"mine","amount":1999}`)
		hidden, nothing := append([]string{Canary, "$26.99"}, others.IDs...), strings.Repeat("0", 32)

		// The owner finds every page and every form that is about the others.
		pages, paths := visitorOf(w, w.Owner).crawl("/inbox", "/live", "/inbox?delegation="+others.Delegation, "/inbox/review?id="+others.IDs[4])
		for path := range pages {
			paths = append(paths, path)
		}
		tried := 0
		for _, path := range paths {
			at := slices.IndexFunc(others.IDs, func(id string) bool { return strings.Contains(path, id) })
			if at < 0 {
				Lacks(t, mo.get(path).body, hidden...)
				continue
			}
			id := others.IDs[at]
			outcome := func(path string) string {
				page := mo.get(path)
				if _, isPage := pages[strings.ReplaceAll(path, nothing, id)]; !isPage {
					page = mo.submit(path, mo.get("/overview").form("answer", "approve", "digest", "d", "title", "T"))
				}
				Lacks(t, page.body, Canary)
				return fmt.Sprint(page.status, strings.Count(page.body, "\n"), strings.Contains(page.body, "o action with"), strings.Contains(page.body, "no delegation"))
			}
			Equal(t, path, outcome(path), outcome(strings.ReplaceAll(path, id, nothing)))
			tried++
		}
		Equal(t, "it tried many", tried > 30, true)
		mo.get("/delegations/" + others.Delegation).want(404)
		mo.get("/activity/" + others.IDs[0]).want(404)
		Contains(t, mo.get("/overview").body, "0 permitted, 1 held, 0 denied", "over 0 requests")
		Lacks(t, mo.get("/delegations/new").body, "<option>hr<")
		Contains(t, mo.get("/delegations/new").body, "<option>support<")
		Lacks(t, mo.get("/agents/hr").body, "Delegate a job")
	})
}

func TestAMembersPagesFollowOnlyWhatIsTheirs(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(TwoTeamsFile(t))
		member := w.Owner.Invite("mo@acme.example", "member")
		others, mo, own := w.PlantOthers(), visitorOf(w, member), member.NewAgent("support", "{}")
		row := func() string { return strings.Fields(mo.get("/live").body)[0] }
		before := row()
		others.Propose("payments.refund", `{"order_id":"A-9","amount":1}`)
		Equal(t, "the stamp after another's request", row(), before)
		asked := others.Propose("contracts.sign", `{"with":"Northwind"}`).TraceID
		Equal(t, "the stamp is the same after one for them", row() == before, false)

		own.Expect(action.Succeeded, "policy.read", "orders.get", `{"order_id":"A-1"}`)
		own.Expect(action.Denied, "deny.scope", "ledger.post", `{}`)
		paid := own.Propose("payments.refund", `{"order_id":"A-1","amount":500}`).TraceID
		member.Approve(paid)
		own.Await(paid, action.Succeeded)
		Contains(t, mo.get("/overview").body, "1 permitted, 1 held, 1 denied", "over 1 request<", "$5.00")

		pages, _ := mo.crawl("/inbox", "/inbox?delegation="+others.Delegation)
		Contains(t, pages["/inbox/"+asked].body, "Northwind")
		for path, page := range pages {
			Lacks(t, page.body, slices.DeleteFunc(slices.Clone(others.IDs), func(id string) bool { return id == others.Delegation })...)
			Equal(t, path+" links to the delegation", slices.Contains(page.links(), "/delegations/"+others.Delegation), false)
		}
		person, err := w.Site.Accounts.Person(t.Context(), member.Token)
		Must(t, err)
		load, err := w.Site.Inbox.Workload(t.Context(), person)
		Must(t, err)
		Equal(t, "counts", fmt.Sprint(load.Requests, load.Tasks, load.DeadLetter, load.Insights), "1 0 0 0")
	})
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
