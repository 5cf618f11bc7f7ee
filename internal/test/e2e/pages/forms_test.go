package pages_test

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"golang.org/x/net/html"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

var secretPattern = regexp.MustCompile(`cs[kti]_\w+`)

func TestAFormSentTwiceTakesEffectOnce(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	owner, job := visitorOf(w, w.Owner), "/delegations/"+agent.Delegation
	for path, page := range map[string]string{"/delegations": "/delegations/new", job + "/rotate": job, "/people": "/people", "/people/tokens": "/people"} {
		form := owner.get(page).form("agent", "support", "title", "A job", "email", "max@acme.example", "role", "member", "name", "ci", "permission", "read")
		var (
			sending sync.WaitGroup
			secrets [4]string
		)
		for i := range secrets {
			sending.Go(func() { secrets[i] = secretPattern.FindString(owner.submit(path, form).body) })
		}
		sending.Wait()
		rows, secret := trailRows(w), secrets[0]
		Equal(t, path, secrets, [4]string{secret, secret, secret, secret})
		if strings.HasPrefix(secret, "csi") {
			newVisitor(t, w.URL).get("/join?invite=" + secret).want(http.StatusOK)
		} else {
			Equal(t, "the secret of "+path+" has ended", w.Client(secret).Get("/v1/people").Status == http.StatusUnauthorized, false)
		}

		w.Clock.Advance(time.Minute)
		Contains(t, owner.submit(path, form).body, secret, "You had sent this form already")
		Equal(t, "trail rows", trailRows(w), rows)
		Lacks(t, strings.Join(w.Values(`SELECT sealed FROM forms`), ""), secret)
	}
	Equal(t, "delegations", w.Values(`SELECT COUNT(*) FROM delegations`)[0], "2")
}

func TestANewKeyIsShownBrieflyAndOnlyInItsSession(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	owner := visitorOf(w, w.Owner)
	at := owner.post("/delegations", owner.get("/delegations/new").form("agent", "support", "title", "A job")).location()
	Contains(t, owner.get(at).body, "csk_")
	elsewhere := visitorOf(w, w.SignIn(OwnerEmail, "acme"))
	Contains(t, elsewhere.get(elsewhere.get(at).location()).body, "no longer kept", "A job")
	w.Clock.Advance(10 * time.Minute)
	Lacks(t, owner.get(owner.get(at).location()).body, "csk_")
}

func TestARepeatOnAnotherNodeTakesEffectOnce(t *testing.T) {
	t.Parallel()
	w := NewOn(t, Postgres(t)).Start(File)
	owner, other := visitorOf(w, w.Owner), visitorOf(w, w.Owner)
	other.origin = w.Run(w.Config(File)).URL
	form := owner.get("/delegations/new").form("agent", "support", "title", "A job")
	Equal(t, "the key", secretPattern.FindString(other.submit("/delegations", form).body), secretPattern.FindString(owner.submit("/delegations", form).body))
	Equal(t, "delegations", w.Values(`SELECT COUNT(*) FROM delegations`)[0], "1")
}

func TestTheKillSwitchWorksAgainFromTheSamePage(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	owner := visitorOf(w, w.Owner)
	form := owner.get("/inbox").form()
	for range 2 {
		owner.post("/kill-switch", form)
		Equal(t, "a proposal", agent.Propose("orders.get", `{"order_id":"A-1"}`).State, action.Denied)
		w.Owner.Do(http.MethodDelete, "/v1/campaigns/kill_switch", "").Want(http.StatusNoContent)
	}
}

func TestJoiningTwiceSignsIn(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	link := "/join?invite=" + invite(w, "max@acme.example").Invite
	page := newVisitor(t, w.URL).get(link)
	Contains(t, page.body, "Join <bdi>Acme Outfitters")
	form := page.form("email", "max@acme.example", "password", Password)
	for range 2 {
		Contains(t, newVisitor(t, w.URL).submit("/join", form).body, "Your account: max@acme.example")
	}
	form.Set("password", "someone else's choice")
	Contains(t, newVisitor(t, w.URL).submit("/join", form).body, `class="flash bad"`)
}

func TestWhatIsKeptOfFormsIsBoundedAndErased(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	owner, id := visitorOf(w, w.Owner), refund(agent, "A-4471")
	preview := owner.post("/inbox/"+id+"/edit", owner.get("/inbox/"+id+"/edit").form("text:/order_id", "A-4471", "money:/amount", "5")).location()
	Contains(t, owner.get(preview).body, "A-4471", "$5.00")
	w.Owner.Answer(id, "reject").Want(http.StatusOK)
	owner.post("/activity/"+id+"/erase", owner.get("/activity/"+id).form())
	owner.get(preview).want(http.StatusSeeOther)

	form := owner.get("/people").form()
	for n := range 60 {
		form.Set("name", strings.Repeat("x", 101+n+(1-min(n/8, 1))*300_000))
		owner.post("/people/tokens", form)
		if n == 7 {
			Equal(t, "large forms", w.Values(`SELECT COUNT(*) FROM forms WHERE LENGTH(sealed) > 300000`)[0], "5")
		}
	}
	Equal(t, "forms", w.Values(`SELECT COUNT(*) FROM forms`)[0], "100")
	w.Clock.Advance(25 * time.Hour)
	owner = visitorOf(w, w.SignIn(OwnerEmail, "acme"))
	owner.post("/activity/verify", owner.get("/activity").form())
	Equal(t, "forms a day later", w.Values(`SELECT COUNT(*) FROM forms`)[0], "1")
}

// A page that is added later gets these protections only if its forms are written like the rest.
func TestEveryFormHasTheSharedFields(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	s.Owner.Post("/v1/campaigns", `{"name":"kill_switch","agents":["trusted"]}`).Want(http.StatusOK)
	owner, forms := visitorOf(s.World, s.Owner), 0
	for _, path := range s.pages() {
		body := owner.get(path).want(http.StatusOK).body
		Lacks(t, body, "popover")
		page, err := html.Parse(strings.NewReader(body))
		Must(t, err)
		for node := range page.Descendants() {
			var text strings.Builder
			if node.Data != "form" || html.Render(&text, node) != nil || !strings.Contains(text.String(), `method="post"`) {
				continue
			}
			forms++
			form := text.String()
			Equal(t, path+": the first field", regexp.MustCompile(`name="(\w+)"`).FindStringSubmatch(form)[1], "ticket")
			if strings.Count(form, "<button") > 1 {
				beforeButtons, _, _ := strings.Cut(form, "<button")
				Contains(t, beforeButtons, "data-enter")
			}
			// Going Back must not find a sent form filled in again.
			if !strings.Contains(form, `type="password"`) {
				Contains(t, form, `autocomplete="off" method="post"`)
			}
			if node.Parent.Data == "dialog" {
				Contains(t, form, ">Cancel<")
			}
		}
	}
	Equal(t, "forms were found", forms > 50, true)
}

func (b *tab) value(selector string) string {
	b.t.Helper()
	return eval[string](b, find(selector)+".value")
}

// signInAgain is for the page that an ended session leads to.
func (b *tab) signInAgain() {
	b.t.Helper()
	Contains(b.t, b.text(alert), "has not been done")
	b.fill("[name=email]", OwnerEmail)
	b.fill("[name=password]", Password)
	b.pressToLoad(kb.Enter)
	Contains(b.t, b.text(alert), "has not been done")
}

func TestTheKillSwitchComesBackAfterSigningIn(t *testing.T) {
	t.Parallel()
	for _, script := range []bool{true, false} {
		w, agent := start(t)
		b := tabOf(t, w, w.Owner)
		if !script {
			b.turnScriptOff()
		}
		b.open("/agents/support")
		b.click("#stop")
		w.Clock.Advance(13 * time.Hour)
		_, err := chromedp.Call(b.ctx, network.DeleteCookies, network.DeleteCookiesParams{Name: sessionCookie, URL: w.URL})
		Must(t, err)
		b.follow("#stop-confirm")
		b.signInAgain()
		Equal(t, "the page", eval[string](b, "location.pathname"), "/agents/support")
		Contains(t, b.text("#stop-dialog[open]"), "“Pull the kill switch” has not been done")
		Equal(t, "before it is pulled again", agent.Propose("orders.get", `{"order_id":"A-1"}`).State, action.Succeeded)

		b.follow("#stop-confirm")
		Equal(t, "afterwards", agent.Propose("orders.get", `{"order_id":"A-1"}`).State, action.Denied)
		b.back()
		Lacks(t, b.text("body"), "has not been done")
	}
}

func TestAnInterruptedFormComesBackFilledIn(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	refund(agent, "A-1")
	id, dead := refund(agent, "A-2"), failedRefund(w, agent, "A-3")
	b := tabOf(t, w, w.Owner)
	b.setSpeed(20)
	for _, c := range []struct{ path, field, text, button string }{
		{"/inbox/" + id, "[name=note]", "Checked", approve},
		{"/inbox/" + id + "/edit", amountBox, "5.5", "#preview"},
		{"/inbox/review?id=" + id, "[name=note]", "No", reject},
		{"/dead-letter", "#note-" + dead, "Paid by hand", `button[formaction$="/done"]`},
		{"/delegations/" + agent.Delegation, "[name=cap]", "12", "#save"},
		{"/delegations/new", "[name=title]", "<b>A job</b>", "#delegate"},
		{"/people", "[name=name]", "ci", "#make-token"},
		{"/policy/campaigns", "[name=name]", "sale", "#start"},
		{"/policy", "[name=source]", "\n# </textarea>\n# " + strings.Repeat("long ", 5000), "#review"},
	} {
		b.open(c.path)
		b.fill(c.field, c.text)
		b.settle()
		label := strings.TrimRight(b.text(c.button), " \nAR")
		w.Clock.Advance(13 * time.Hour)
		b.follow(c.button)
		b.signInAgain()
		Contains(t, eval[string](b, "location.pathname + location.search"), c.path)
		Equal(t, c.path, b.value(c.field), c.text)
		Contains(t, b.text(".not-done"), label)
	}
	Equal(t, "the request", agent.Status(id).State, action.Held)
	Equal(t, "the failed refund", agent.Status(dead).State, action.Failed)
}

func TestADraftGoesOnlyToItsOwner(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	w.Owner.Invite("ada@acme.example", "admin")
	id := refund(agent, "A-1")
	form := visitorOf(w, w.Owner).get("/inbox/"+id).form("answer", "approve", "note", "For my eyes", "current_password", "hunter22")
	for email, kept := range map[string]bool{OwnerEmail: true, "ada@acme.example": false} {
		v := newVisitor(t, w.URL)
		page := v.submit("/signin", v.submit("/inbox/"+id+"/answer", form).form("email", email, "password", Password))
		Equal(t, email+" gets the note", strings.Contains(page.body, "For my eyes"), kept)
		Contains(t, page.body, `role="alert"`)
		Lacks(t, page.body, "hunter22")
	}
	other := newVisitor(t, w.URL)
	Contains(t, other.submit("/signin", other.submit("/kill-switch", form).form("email", "ada@acme.example", "password", Password)).body, "stopped no agent")
	before := w.Values(`SELECT COUNT(*) FROM forms`)[0]
	form.Set("ticket", "0"+form.Get("ticket"))
	Contains(t, newVisitor(t, w.URL).post("/inbox/"+id+"/answer", form).location(), "/signin")
	Equal(t, "drafts after a false ticket", w.Values(`SELECT COUNT(*) FROM forms`)[0], before)
}

func TestARefusalKeepsWhatWasTyped(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	owner, job := visitorOf(w, w.Owner), "/delegations/"+agent.Delegation
	page := owner.submit(job, owner.get(job).form("back", job, "title", "Renamed", "ask_over", "20", "cap", "5,00", "stop_while_waiting", "on"))
	Contains(t, page.body, "Never spend more than”", "a comma is ambiguous", `value="Renamed"`, `value="20"`, `value="5,00"`, `name="stop_while_waiting" autocomplete="off" checked`)

	v := newVisitor(t, w.URL)
	Contains(t, v.submit("/signin", url.Values{"email": {OwnerEmail}, "password": {"wrong"}, "next": {"/people"}}).body, "is wrong", `value="`+OwnerEmail, `value="/people"`)
}

func TestUnsentTextOutlivesItsPageAndSentTextDoesNot(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	b := tabOf(t, w, w.Owner)
	b.setSpeed(20)
	b.open("/policy")
	source := withNotesHeld(w)
	b.fill("#source", source)
	w.Owner.Apply(w.Fill(Edit(t, usualFile(t), "cap: 500", "cap: 321"))).Want(http.StatusOK)
	b.click("#stop")
	b.follow("#stop-confirm")
	Equal(t, "the editor", b.value("#source"), source)
	Contains(t, b.text(".not-done"), "have not sent it")
	b.follow("#review")
	Contains(t, b.text(alert), "applied version 2 while you were editing")

	b.open("/delegations/" + agent.Delegation)
	b.fill("[name=ask_over]", "2")
	b.follow(`form[action$="/pause"] button`)
	Equal(t, "the amount", b.value("[name=ask_over]"), "2")
	b.follow(".not-done a")
	Equal(t, "once discarded", b.value("[name=ask_over]"), "")

	b.open("/people")
	b.fill("[name=email]", "max@acme.example")
	b.follow("#invite")
	b.back()
	Equal(t, "the address after Back", b.value("[name=email]"), "")
}

func TestANoteSurvivesEditAndReveal(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := agent.Propose("payments.refund", `{"order_id":"A-1","amount":1999,"card":"`+cardNumber+`"}`).TraceID
	b := tabOf(t, w, w.Owner)
	b.open("/inbox/" + id)
	b.fill("[name=note]", "Half, as agreed")
	for _, button := range []string{"#reveal", "#edit", "#as-json"} {
		b.follow(button)
		Equal(t, "the note after "+button, b.value("[name=note]"), "Half, as agreed")
	}
	Contains(t, b.text("main"), "1250 is $12.50")
	b.fill(`[name="json:"]`, strings.Replace(b.value(`[name="json:"]`), "1999", "1000", 1))
	b.follow("#preview")
	b.follow(approve)
	Contains(t, agent.Await(id, action.Succeeded).Explanation, "Half, as agreed")
	Contains(t, w.Shop.Calls("/refunds")[0].Body, `"amount":1000`, cardNumber)
}
