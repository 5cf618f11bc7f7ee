package api_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const newPassword = "another long password"

func changePassword(c *Client, current, next string) Reply {
	return c.Post("/v1/password", fmt.Sprintf(`{"current":%q,"new":%q}`, current, next))
}

func trySignIn(w *World, email, password, workspace string) Reply {
	return w.Client("").Post("/v1/signin", fmt.Sprintf(`{"email":%q,"password":%q,"workspace":%q}`, email, password, workspace))
}

func acceptLink(w *World, invite string) Reply {
	return w.Client("").Post("/v1/invites/accept", fmt.Sprintf(`{"invite":%q,"password":%q}`, invite, newPassword))
}

func issueReset(by *Client, email string) string {
	return As[account.Person](by.Post("/v1/people/"+email+"/reset", "")).Invite
}

func rowsOf(c *Client, event string) []trail.Row { return All[trail.Row](c, "/v1/trail?event="+event) }

func TestChangingAPassword(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	const mo = "mo@acme.example"
	this := w.Owner.Invite(mo, "auditor")
	other, token, link := w.SignIn(mo, ""), this.NewToken(`["read"]`), issueReset(w.Owner, mo)
	changePassword(this, "a wrong guess", newPassword).Want(400, "the current password is wrong")
	changePassword(this, Password, "short").Want(400, "at least 8")
	other.Get("/v1/people").Want(200)

	// A stranger's guesses do not hold it up.
	for range 6 {
		trySignIn(w, mo, "a wrong guess", "")
	}
	changePassword(this, Password, newPassword).Want(204)
	this.Get("/v1/people").Want(200)
	token.Get("/v1/people").Want(200)
	other.Get("/v1/people").Want(401)
	acceptLink(w, link).Want(401)
	w.Clock.Advance(2 * time.Hour)
	trySignIn(w, mo, Password, "").Want(401)
	trySignIn(w, mo, newPassword, "").Want(200)
	Equal(t, "its row", rowsOf(w.Owner, "person.password_changed")[0].Actor, "person:"+mo)

	for range 5 {
		changePassword(this, "a wrong guess", Password).Want(400)
	}
	changePassword(this, newPassword, Password).Want(429)
	Eventually(t, "the wrong passwords are recorded", func() bool { return failedSignIns(w.Owner)[mo+" wrong_current_password"] == 6 })
}

func TestANewWorkspaceGetsTheOperatorsLatestPassword(t *testing.T) {
	t.Parallel()
	named := func(id string) string { return Edit(t, File, "id: acme", "id: "+id) }
	w := Start(t, File, named("second"))
	changePassword(w.SignIn(OwnerEmail, "second"), Password, newPassword).Want(204)
	w.Restart(named("third"))
	trySignIn(w, OwnerEmail, Password, "third").Want(401)
	trySignIn(w, OwnerEmail, newPassword, "third").Want(200, `"operator":true`)
	trySignIn(w, OwnerEmail, Password, "acme").Want(200)
}

// interrupted returns a second account service on the world's database. It runs *during once, when it next reads the
// clock, which is after it has read what it goes by and before it writes.
func interrupted(w *World, during *func()) *account.Service {
	s, err := store.Open(w.T.Context(), w.DB, store.Options{Alongside: true, Now: func() time.Time {
		if run := *during; run != nil {
			*during = nil
			run()
		}
		return w.Clock.Now()
	}})
	Must(w.T, err)
	w.T.Cleanup(func() { Must(w.T, s.Close()) })
	return account.New(s, 64, slog.New(slog.DiscardHandler))
}

func TestWhatIsOnItsWayDoesNotOutliveAChangeOfPassword(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(File)
		var during func()
		accounts, mo := interrupted(w, &during), w.Owner.Invite("mo@acme.example", "member")
		thief, err := accounts.Person(t.Context(), w.SignIn("mo@acme.example", "").Token)
		Must(t, err)

		during = func() { changePassword(mo, Password, newPassword).Want(204) }
		_, err = accounts.SignIn(t.Context(), account.SignIn{Email: "mo@acme.example", Password: Password})
		Equal(t, "a sign-in with the old password is refused", fault.Is(err, fault.Unauthenticated), true)
		_, err = accounts.CreateToken(t.Context(), thief, account.NewToken{Name: "t", Permissions: []identity.Permission{identity.Read}})
		Equal(t, "an ended session makes no token", fault.Is(err, fault.Unauthenticated), true)

		during = func() { w.Owner.Do("DELETE", "/v1/people/mo@acme.example", "").Want(204) }
		_, err = accounts.SignIn(t.Context(), account.SignIn{Email: "mo@acme.example", Password: newPassword})
		Equal(t, "a removed person's sign-in is refused", fault.Is(err, fault.Unauthenticated), true)
	})
}

func TestAResetLink(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	const mo = "mo@acme.example"
	session := w.Owner.Invite(mo, "member")
	token := As[account.Token](session.Post("/v1/tokens", `{"name":"hers","permissions":["read"]}`))
	w.Owner.NewToken(`["read"]`)

	late := issueReset(w.Owner, mo)
	w.Clock.Advance(time.Hour)
	acceptLink(w, late).Want(401, "reset link for Acme Outfitters has expired: ask "+OwnerEmail)
	replaced, link := issueReset(w.Owner, mo), issueReset(w.Owner, mo)
	acceptLink(w, replaced).Want(401)
	session.Get("/v1/people").Want(200)
	invitee, err := w.Site.Accounts.Invitee(t.Context(), link)
	Must(t, err)
	Equal(t, "the invitee", fmt.Sprint(invitee.Email, " ", invitee.WorkspaceName, " ", invitee.Reset), mo+" Acme Outfitters true")

	reset := As[account.Session](acceptLink(w, link))
	if !reset.Reset || len(reset.Tokens) != 1 || reset.Tokens[0].ID != token.ID || reset.Tokens[0].Token != "" {
		t.Errorf("got %+v, want a reset that lists her one token, without its secret", reset)
	}
	acceptLink(w, link).Want(401, "sign in")
	session.Get("/v1/people").Want(401)
	trySignIn(w, mo, Password, "").Want(401)
	Lacks(t, trySignIn(w, mo, newPassword, "").Want(200).Body, "reset", "tokens")
	Equal(t, "rows of resets", len(rowsOf(w.Owner, "person.password_reset")), 1)
}

func TestAResetLinkGivesItsIssuerNoMoreThanTheyHave(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	otto := w.Owner.Invite("otto@acme.example", "owner")
	otto.Post("/v1/people/"+OwnerEmail+"/reset", "").Want(403, "is an operator")
	otto.Post("/v1/people/otto@acme.example/reset", "").Want(409, "change your own password")

	w.Owner.Invite("adam@acme.example", "admin")
	link := issueReset(otto, "adam@acme.example")
	w.Owner.Do("PATCH", "/v1/people/adam@acme.example", `{"operator":true}`).Want(200)
	acceptLink(w, link).Want(401)

	w.Owner.Invite("mo@acme.example", "member")
	link = issueReset(otto, "mo@acme.example")
	w.Owner.Do("PATCH", "/v1/people/otto@acme.example", `{"role":"admin"}`).Want(200)
	acceptLink(w, link).Want(401)
}

// failedSignIns sums the trail's counts by address and cause.
func failedSignIns(c *Client) map[string]int {
	sums := map[string]int{}
	for _, row := range rowsOf(c, "person.sign_in_failed") {
		count, err := strconv.Atoi(row.Details["count"])
		Must(c.T, err)
		sums[cmp.Or(row.Subject, "nobody")+" "+row.Details["cause"]] += count
	}
	return sums
}

func TestFailedSignInsAreRecordedWithoutWhatWasTyped(t *testing.T) {
	t.Parallel()
	w := Start(t, File, Edit(t, File, "id: acme", "id: rival"))
	w.Owner.Invite("mo@acme.example", "member")
	trySignIn(w, "MO@acme.example", "typed-secret", "").Want(401)
	trySignIn(w, "typed-secret@example.com", "typed-secret", "acme").Want(401)
	trySignIn(w, "typed-secret", "typed-secret", "acme").Want(400)
	trySignIn(w, "typed-secret@example.com", "typed-secret", "typed-secret").Want(401)
	Eventually(t, "they are logged", func() bool {
		return strings.Contains(w.Log.String(), `workspace="" email="" cause=unknown_address count=1`)
	})
	w.Restart()
	Equal(t, "rows", fmt.Sprint(failedSignIns(w.Owner)), "map[mo@acme.example wrong_password:1 nobody unknown_address:2]")
	Equal(t, "the other workspace's rows", len(failedSignIns(w.SignIn(OwnerEmail, "rival"))), 0)
	Contains(t, w.Log.String(), `msg="failed sign-in" workspace=acme email=mo@acme.example cause=wrong_password count=1`)
	Lacks(t, w.Log.String()+w.Dump(), "typed-secret")
}

func TestAFloodOfFailedSignInsIsCountedInFewRows(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	const people, strangers, burst = 25, 200, 20
	for i := range people {
		w.Owner.Post("/v1/people", fmt.Sprintf(`{"email":"p%d@acme.example","role":"member"}`, i)).Want(200)
	}
	for i := range people + strangers {
		trySignIn(w, fmt.Sprintf("p%d@acme.example", i), "a wrong guess", "").Want(401)
	}
	recorded := func() (total int) {
		for _, count := range failedSignIns(w.Owner) {
			total += count
		}
		return total
	}
	Eventually(t, "the first are recorded", func() bool { return strings.Count(w.Log.String(), `msg="failed sign-in"`) >= burst })
	Equal(t, "rows", len(rowsOf(w.Owner, "person.sign_in_failed")), burst)
	w.Clock.Advance(10 * time.Minute)
	Eventually(t, "all are counted", func() bool { return recorded() == people+strangers })
	Equal(t, "rows, at one for each person and one for all strangers", len(rowsOf(w.Owner, "person.sign_in_failed")), people+1)

	// What is still being counted is written when the server stops.
	for i := range people {
		trySignIn(w, fmt.Sprintf("p%d@acme.example", i), "a wrong guess", "").Want(401)
	}
	w.Restart()
	Equal(t, "after a restart", recorded(), 2*people+strangers)
}

func TestPasswordsAreHashedAtTheRecommendedStrength(t *testing.T) {
	t.Parallel()
	w := New(t)
	config := w.Config(File)
	config.PasswordKiB = 0
	w.Node = w.Run(config)
	w.SignIn(OwnerEmail, "acme")
	Contains(t, w.Dump(), "$argon2id$v=19$m=19456,t=2,p=1$")
}

func TestFailedSignInsAreSlowedAndSessionsEnd(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	for _, email := range []string{OwnerEmail, "nobody@acme.example"} {
		guess := fmt.Sprintf(`{"email":%q,"password":"a wrong guess"}`, email)
		for range 5 {
			w.Client("").Post("/v1/signin", guess).Want(401)
		}
		Equal(t, "Retry-After", w.Client("").Post("/v1/signin", guess).Want(429).Header.Get("Retry-After"), "1")
	}
	w.Clock.Advance(11 * time.Hour)
	second := w.SignIn(OwnerEmail, "")
	w.Clock.Advance(time.Hour)
	w.Owner.Get("/v1/requests").Want(401)
	second.Post("/v1/signout", "").Want(204)
	second.Get("/v1/requests").Want(401)
}
