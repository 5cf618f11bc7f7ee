package api_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// onPage returns a signed-in person as a page that is drawn now would hand them to the Inbox.
func onPage(w *World, c *Client) identity.Person {
	person, err := w.Site.Accounts.Person(w.T.Context(), c.Token)
	Must(w.T, err)
	person.Seen, err = strconv.ParseInt(w.Values(`SELECT head_seq FROM workspaces`)[0], 10, 64)
	Must(w.T, err)
	return person
}

func approveAs(by *Client, id, digest string) Reply {
	return by.Post("/v1/requests/"+id+"/answer", fmt.Sprintf(`{"answer":"approve","digest":%q}`, digest))
}

func preview(by *Client, id, parameters string) Reply {
	return by.Post("/v1/requests/"+id+"/preview", fmt.Sprintf(`{"digest":%q,"parameters":%s}`, by.Card(id).Digest, parameters))
}

func TestARefusalSaysWhoEditedWhat(t *testing.T) {
	t.Parallel()
	w := Start(t, withIBAN(t, withRule(t, adminsTooRule)))
	ann, bo := inviteAnnAndBo(w)
	id := w.Owner.Delegate("trusted").Propose("payments.refund", `{"order_id":"W1","amount":22200,"iban":"DE111111"}`).TraceID
	first := bo.Card(id).Digest
	ann.Answer(id, "approve", editTo(`{"order_id":"W1","amount":15000,"iban":"DE222222","reason":"late"}`)).Want(200)
	second := bo.Card(id).Digest
	refusal := approveAs(bo, id, first).Want(409, "problem:changed",
		"ann@acme.example edited it: amount was 22200 and is now 15000, iban was changed, reason was added").Body

	w.Owner.Answer(id, "approve", editTo(`{"order_id":"W1","amount":15000,"iban":"DE333333","reason":"not DE222222\n`+strings.Repeat("x", 5000)+`"}`)).Want(200)
	refusal += approveAs(bo, id, second).Want(409, OwnerEmail+" edited it: iban was changed, reason was").Body
	refusal += approveAs(bo, id, first).Want(409, "ann@acme.example and "+OwnerEmail+" edited it").Body
	Lacks(t, refusal, "DE1", "DE2", "DE3", strings.Repeat("x", 100))
	approveAs(bo, id, bo.Card(id).Digest[:20]).Want(409, "not that of the request")

	then, err := w.Site.Inbox.AsShown(t.Context(), onPage(w, bo), id, second)
	Must(t, err)
	Equal(t, "as shown", then.Digest+string(then.Parameters), second+`{"amount":15000,"currency":"USD","iban":"••••••","order_id":"W1","reason":"late"}`)
	_, err = w.Site.Inbox.AsShown(t.Context(), onPage(w, bo), id, strings.Repeat("0", 64))
	Equal(t, "an unknown digest", fault.Is(err, fault.NotFound), true)
}

func TestAnEditOfAChangedRecordIsReviewedAgain(t *testing.T) {
	t.Parallel()
	w := Start(t, withLookups(t, File))
	agent := w.Owner.Delegate("trusted")
	const edit = `{"order_id":"W1","why":"late"}`
	stock(w, `"total":5,"refunded":0`)
	id := agent.Propose("orders.cancel", order).TraceID
	for range 6 {
		stock(w, `"total":5,"refunded":500`)
	}
	preview(w.Owner, id, edit).Want(409, "problem:changed", "the record's refunded was 0 and is now 500")
	reviewed := As[inbox.Card](preview(w.Owner, id, edit))
	Equal(t, "story", w.Owner.Story(id), "verdict request.renewed")
	w.Owner.Answer(id, "approve", editTo(edit), `"edited_digest":"`+reviewed.Digest+`"`).Want(200, reviewed.Digest)
	agent.Await(id, action.Succeeded)
}

func TestAnEditRunsOnlyAsItWasReviewed(t *testing.T) {
	t.Parallel()
	w := Start(t, withLookups(t, File))
	agent := w.Owner.Delegate("trusted")
	const other = `{"order_id":"W2"}`
	stock(w, `"total":5`, `"total":5`, `"total":5`, `"total":5`, `"total":5`, `"total":5`)
	dearer := Respond(200, `{"customer":"Bo","total":90}`)
	w.Shop.Next("/orders/W2", Respond(200, `{"customer":"Bo","total":9}`), dearer, dearer, dearer)
	id := agent.Propose("orders.cancel", order).TraceID
	preview(w.Owner, id, order).Want(400, "nothing was changed")
	reviewed := func() string { return `"edited_digest":"` + As[inbox.Card](preview(w.Owner, id, other)).Digest + `"` }
	w.Owner.Answer(id, "approve", editTo(other), reviewed()).Want(409, "problem:changed", "$90.00")
	w.Owner.Answer(id, "approve", `"edited_digest":"x"`).Want(400)
	Equal(t, "story", w.Owner.Story(id), "verdict")
	w.Owner.Answer(id, "approve", editTo(other), reviewed()).Want(200)
	agent.Await(id, action.Succeeded)
}

func TestARefusalSaysWhoSettledIt(t *testing.T) {
	t.Parallel()
	w := Start(t, withRule(t, pairRule))
	ann, bo := inviteAnnAndBo(w)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/refunds", Respond(400, "no"))
	paid, withdrawn, ended := agent.Propose("payments.refund", largeRefund).TraceID, agent.Propose("payments.refund", refund).TraceID, agent.Propose("payments.refund", refund).TraceID
	ann.Approve(paid)
	bo.Approve(paid)
	agent.Await(paid, action.Failed)
	w.Owner.Answer(paid, "reject").Want(409, "problem:settled", "ann@acme.example and bo@acme.example approved it")
	w.Owner.Post("/v1/dead-letter/"+paid+"/dismiss", "").Want(200)
	retry(w.Owner, paid, "").Want(409, "problem:settled", OwnerEmail+" dismissed it")
	agent.Post("/v1/actions/"+withdrawn+"/withdraw", "").Want(200)
	w.Owner.Answer(withdrawn, "approve").Want(409, "the agent trusted withdrew it")
	w.Owner.Post("/v1/delegations/"+agent.Delegation+"/revoke", "").Want(200)
	w.Owner.Answer(ended, "approve").Want(409, OwnerEmail+" ended its delegation")
}

func TestAStaleDeadLetterPageDoesNothing(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent, other := w.Owner.Delegate("trusted"), w.Owner.Invite("max@acme.example", "admin")
	w.Shop.Next("/notes", Respond(400, "no"), Respond(400, "still no"))
	id := agent.Propose("notes.create", note).TraceID
	stale := onPage(w, w.Owner)
	retry(other, id, "").Want(200)
	agent.Await(id, action.Failed)

	_, retried := w.Site.Inbox.Retry(t.Context(), stale, id, inbox.Retry{})
	_, done := w.Site.Inbox.MarkDone(t.Context(), stale, id, "")
	_, dismissed := w.Site.Inbox.Dismiss(t.Context(), stale, id, "")
	for _, err := range []error{retried, done, dismissed} {
		Equal(t, "stale", fault.Is(err, fault.Stale), true)
		Contains(t, err.Error(), "max@acme.example retried it, it failed")
	}
	Equal(t, "calls", len(w.Shop.Calls("/notes")), 2)

	fresh := onPage(w, w.Owner)
	other.Post("/v1/requests/"+id+"/reveal", "").Want(200)
	_, err := w.Site.Inbox.MarkDone(t.Context(), fresh, id, "")
	Must(t, err)
}
