package compat_test

import (
	"fmt"
	"testing"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheUpgradeKeepsWhatMembersWereAskedAbout(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w, m := firstRelease(t, db)
		// Every request asked all members. Mo was one then, and Nia came after the last had been settled.
		w.SQL(fmt.Sprintf(`INSERT INTO people SELECT '00', workspace, 'mo@acme.example', 'member', FALSE, password FROM people WHERE role = 'auditor';
			INSERT INTO people SELECT '%s', workspace, 'nia@acme.example', 'member', FALSE, password FROM people WHERE role = 'auditor';
			UPDATE requests SET routing = replace(routing, '["delegator"]', '["role:member"]')`, store.NewID(m.At)))
		w.Node = w.Run(w.Config())
		settled := w.Values(`SELECT id FROM requests WHERE settled_at <> 0`)
		Equal(t, "settled requests", len(settled), 3)
		for email, status := range map[string]int{"mo@acme.example": 200, "nia@acme.example": 404} {
			member := w.SignIn(email, "")
			for _, id := range settled {
				member.Get("/v1/requests/" + id).Want(status)
			}
			member.Get("/v1/requests/" + m.Scope).Want(404)
			Equal(t, "the open request", All[inbox.Card](member, "/v1/requests")[0].TraceID, m.Refund)
			insights := All[store.Insight](member, "/v1/insights")
			Equal(t, "its insight", fmt.Sprint(len(insights), insights[0].TraceID), "1"+m.Refund)
			member.Get("/v1/delegations").Want(200, `"items":[]`)
		}
	})
}

func TestAMembersDelegationRunsOnIfTheUpgradeNamesThem(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w, m := firstRelease(t, db)
		w.SQL(`UPDATE people SET role = 'member' WHERE email = '` + OwnerEmail + `'`)
		file := w.Values(`SELECT ` + map[bool]string{true: `convert_from(source, 'UTF8')`, false: `CAST(source AS TEXT)`}[sqldb.IsPostgres(db)] + ` FROM versions`)[0]
		w.Node = w.Run(w.Config(Edit(t, file, "  support:\n", "  support:\n    delegators: ["+OwnerEmail+"]\n")))
		Eventually(t, "the other agent's delegation is paused", func() bool { return len(w.Values(`SELECT id FROM delegations WHERE state = 'paused'`)) == 1 })
		(&Agent{Client: w.Client(m.Key)}).Expect(action.Succeeded, "policy.write", "tasks.create", `{"title":"Call Ann"}`)
	})
}
