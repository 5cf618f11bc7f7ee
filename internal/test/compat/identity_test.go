package compat_test

import (
	"net"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// upgrade is a world with one of the first release's databases, before its first start.
type upgrade struct {
	*World
	memory
	file string
}

func onFirstRelease(t *testing.T, test func(t *testing.T, r upgrade)) {
	for dialect, open := range map[string]func(testing.TB) string{"sqlite": SQLite, "postgres": Postgres} {
		t.Run(dialect, func(t *testing.T) {
			var r upgrade
			r.World, r.memory = firstRelease(t, open(t))
			folder := filepath.Dir(r.TrailKey)
			r.file = read(t, folder, "workspace.yaml")

			// The shop must be where the stored file has it.
			address := regexp.MustCompile(`http://(127\.0\.0\.1:\d+)`).FindStringSubmatch(read(t, folder, "trail.jsonl"))
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address[1])
			if err != nil {
				t.Skipf("the released shop's port is taken: %v", err)
			}
			shop := httptest.NewUnstartedServer(r.Shop)
			Must(t, shop.Listener.Close())
			shop.Listener, r.Shop.URL = listener, address[0]
			shop.Start()
			t.Cleanup(shop.Close)
			test(t, r)
		})
	}
}

func (r upgrade) start(files ...string) *Agent {
	r.Node = r.Run(r.Config(files...))
	r.Owner = r.Client(r.Session)
	return &Agent{Client: r.Client(r.Key)}
}

func (r upgrade) withAccountHeader() string {
	return Edit(r.T, r.file, "    headers:\n", "    headers:\n      X-Account: live\n")
}

func (r upgrade) retryDeadLetter() (id string, reply Reply) {
	id = All[inbox.Card](r.Owner, "/v1/dead-letter")[0].TraceID
	return id, r.Owner.Post("/v1/dead-letter/"+id+"/retry", `{"accept_duplicate":true}`)
}

// queueRefund leaves the released request queued behind a try that was not done.
func (r upgrade) queueRefund(last *Client) {
	r.Shop.Next("/refunds", Respond(503, "", "Retry-After", "600"))
	last.Approve(r.Refund)
	Eventually(r.T, "a failed try", func() bool { return strings.HasSuffix(r.Owner.Story(r.Refund), "attempt.failed") })
}

const mine = `{"id":"mine"}`

func TestTheFirstReleasesWorkGoesOnWhileItsConnectorsAreUnchanged(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		agent := r.start(Edit(t, r.file, "rules:\n", "rules:\n  - {name: pair, actions: [payments.refund], then: hold, quorum: 2}\n"))
		digest, ann := r.Owner.Card(r.Refund).Digest, r.Owner.Invite("ann@acme.example", "admin")
		r.Owner.Approve(r.Refund)
		r.Stop()
		r.Env["SHOP_AUTHORIZATION"] = "Bearer rotated-token"
		r.Restart()
		r.queueRefund(ann)
		r.Restart()
		r.Clock.Advance(11 * time.Minute)
		agent.Await(r.Refund, action.Succeeded)
		Equal(t, "digest", r.Owner.Card(r.Refund).Digest, digest)
		Lacks(t, r.Owner.Story(r.Refund), "renewed")

		lost, reply := r.retryDeadLetter()
		reply.Want(200)
		agent.Await(lost, action.Succeeded)

		own := agent.Expect(action.Held, "policy.destructive", "notes.delete", mine).TraceID
		r.Owner.Approve(own)
		agent.Await(own, action.Succeeded)
		agent.Expect(action.Held, "floor.foreign_record", "notes.delete", mine)
	})
}

func TestAConnectorThatChangesWithTheUpgradeInheritsNothing(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		agent := r.start(r.withAccountHeader())
		r.Owner.Answer(r.Refund, "approve").Want(409, "the connector's settings changed: headers.X-Account")
		_, reply := r.retryDeadLetter()
		reply.Want(409, "headers.X-Account")
		Equal(t, "calls", len(r.Shop.Calls("/")), 0)

		foreign := agent.Expect(action.Held, "floor.foreign_record", "notes.delete", mine).TraceID
		r.Owner.Approve(foreign)
		agent.Await(foreign, action.Succeeded)
		r.Restart(r.file)
		agent.Expect(action.Held, "policy.destructive", "notes.delete", mine)
	})
}

func TestAQueuedActionOfTheFirstReleaseIsStoppedByAChange(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		agent := r.start()
		r.queueRefund(r.Owner)
		r.Restart(r.withAccountHeader())
		r.Clock.Advance(11 * time.Minute)
		agent.Await(r.Refund, action.Denied)
		Equal(t, "calls", len(r.Shop.Calls("/")), 1)
	})
}

func TestTheUpgradeNotesASecretAddressOnceItCanBeRead(t *testing.T) {
	onFirstRelease(t, func(_ *testing.T, r upgrade) {
		delete(r.Env, "SHOP_AUTHORIZATION")
		agent := r.start()
		for _, step := range [][2]string{{"staging", "policy.destructive"}, {"production", "floor.foreign_record"}, {"staging", "policy.destructive"}} {
			r.Stop()
			r.Env["SHOP_AUTHORIZATION"] = "postgres://app:password@" + step[0]
			r.Restart()
			agent.Expect(action.Held, step[1], "notes.delete", mine)
		}
	})
}

func TestAFailureThatProvedNothingNeedsAPersonsWordAfterTheUpgrade(t *testing.T) {
	for message, status := range map[string]int{"HTTP 503 Service Unavailable": 409, "HTTP 303 See Other": 409, "HTTP 400 Bad Request": 200} {
		t.Run(message, func(t *testing.T) {
			onFirstRelease(t, func(_ *testing.T, r upgrade) {
				r.SQL(`UPDATE payloads SET body = '{"salt":"s","data":{"error":{"code":"refused","message":"` + message + `"}}}'
					WHERE seq = (SELECT outcome_seq FROM actions WHERE dead_letter);
					UPDATE actions SET state = 'failed', uncertain = FALSE WHERE dead_letter`)
				r.start()
				r.Owner.Post("/v1/dead-letter/"+All[inbox.Card](r.Owner, "/v1/dead-letter")[0].TraceID+"/retry", `{}`).Want(status)
			})
		})
	}
}
