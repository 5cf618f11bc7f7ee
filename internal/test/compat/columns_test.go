package compat_test

import (
	"fmt"
	"testing"

	"github.com/countersign-gate/countersign/internal/manage/account"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheUpgradeTellsWhoHasJoinedAndMarksOldLedgerEntries(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w, m := firstRelease(t, db)
		old := w.Values(`SELECT COUNT(*) FROM ledger`)[0]
		w.SQL(`INSERT INTO people VALUES ('01', 'acme', 'invited@acme.example', 'member', FALSE, ''),
			('02', 'acme', 'restored@acme.example', 'member', FALSE, 'ended')`)
		w.Node = w.Run(w.Config())

		var people string
		for _, p := range All[account.Person](w.Client(m.Session), "/v1/people") {
			people += fmt.Sprintf("%s %t; ", p.Email, p.Invited)
		}
		Equal(t, "invited", people, "abe@acme.example false; invited@acme.example true; olga@acme.example false; restored@acme.example false; ")
		Equal(t, "without a password", fmt.Sprint(w.Values(`SELECT id FROM people WHERE password = '' ORDER BY id`)), "[01 02]")

		w.Client(m.Key).Post("/v1/usage", `{"amount":"1","idempotency_key":"new"}`).Want(200)
		Equal(t, "entries by kind", fmt.Sprint(w.Values(`SELECT kind, COUNT(*), MAX(written_at) / 1000000 FROM ledger GROUP BY kind ORDER BY kind`)),
			fmt.Sprintf("[unclassified %s 0 usage 1 %d]", old, w.Clock.Now().Unix()))
	})
}
