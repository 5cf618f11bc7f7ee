package pages_test

import (
	"net/http"
	"regexp"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
	"github.com/countersign-gate/countersign/internal/ui/web"
)

func TestThePeopleAreConfirmedOnAPageAfterARestore(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	w.Owner.Invite("ann@acme.example", "admin")
	w.Owner.Invite("bo@acme.example", "admin")
	w.Stop()
	w.Restore("")
	w.Restart()
	operator, link, ids := newVisitor(t, w.URL), web.ConfirmLink("", w.Unconfirmed[0].Code), w.Values(`SELECT id FROM people ORDER BY email`)
	Contains(t, operator.submit("/signin", signInForm("/inbox")).body, "The database was restored")
	Lacks(t, operator.get(web.ConfirmLink("", "csc_wrong")).want(http.StatusUnauthorized).body, "acme.example")

	page := operator.get(link).want(http.StatusOK)
	Contains(t, page.body, "ann@acme.example", "bo@acme.example", OwnerEmail)
	Lacks(t, page.body, `name="keep" value="`+ids[0]+`" checked`)
	form := page.form("keep", ids[1], "role-"+ids[1], "member")
	Contains(t, operator.post("/confirm", form).want(http.StatusBadRequest).body, "at least one owner", `name="keep" value="`+ids[1]+`" checked`)

	form.Set("added", "new@acme.example")
	links := regexp.MustCompile(`/join\?invite=\w+`).FindAllString(operator.post("/confirm", form).want(http.StatusOK).body, -1)
	Equal(t, "links", len(links), 2)
	operator.submit("/join", operator.get(links[1]).form("password", Password))
	people := operator.get("/people").want(http.StatusOK).body
	Contains(t, people, "bo@acme.example", "new@acme.example</bdi> (you)", "Owner and operator")
	Lacks(t, people, "ann@acme.example", OwnerEmail)
	operator.get(link).want(http.StatusUnauthorized)
}
