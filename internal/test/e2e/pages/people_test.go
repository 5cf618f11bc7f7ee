package pages_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/manage/account"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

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
