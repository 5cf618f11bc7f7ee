package pages_test

import (
	"net/http"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestAnAdminEditsAndRollsBackWithPlaceholders(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	private := w.Fill(Edit(t, usualFile(t), "    headers:\n", "    headers:\n      X-Account: unlisted\n"))
	w.Owner.Apply(private).Want(http.StatusOK)
	admin := visitorOf(w, w.Owner.Invite("al@acme.example", "admin"))
	editor := admin.get("/policy")
	edited := Edit(t, editor.typed(), "cap: 500", "cap: 900")
	reviewed := review(admin, edited).want(http.StatusOK)
	admin.post("/policy", reviewed.applying(edited))
	Equal(t, "the stored text", w.Owner.Get("/v1/workspace").Body, Edit(t, private, "cap: 500", "cap: 900"))

	old := admin.get("/policy/history/2")
	back := admin.submit("/policy", old.form("roll_back", "2")).want(http.StatusOK)
	admin.post("/policy", back.applying(back.typed()))
	Equal(t, "after a roll-back", w.Owner.Get("/v1/workspace").Body, private)

	guess := review(admin, Edit(t, edited, "(hidden:connectors.shop.headers.X-Account)", "guess"))
	Contains(t, guess.body, "Only an operator can apply this")
	removed := review(admin, w.Fill(usualFile(t)))
	Contains(t, removed.body, "header X-Account")
	Lacks(t, editor.body+reviewed.body+old.body+back.body+guess.body+removed.body, "unlisted", "erase-dialog")
}

func TestAnOperatorErasesAVersionOnItsPage(t *testing.T) {
	t.Parallel()
	w, _ := start(t)
	w.Owner.Apply(withNotesHeld(w)).Want(http.StatusOK)
	owner := visitorOf(w, w.Owner)
	Lacks(t, owner.get("/policy/history/2").body, "erase-dialog")
	page := owner.get("/policy/history/1")
	Contains(t, page.body, `action="/policy/history/1/erase"`)
	Contains(t, owner.get(owner.post("/policy/history/1/erase", page.form()).location()).body, "Its digest stays in the trail", ">Erased<")
	Contains(t, owner.get("/policy/history/1").want(http.StatusNotFound).body, "has been erased")
}
