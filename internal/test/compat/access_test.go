package compat_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// In the first release, removing or demoting a person touched neither their delegations nor their invitations.
func TestTheUpgradeEndsAccessThatTheFirstReleaseLeft(t *testing.T) {
	const olga = ` WHERE email = '` + OwnerEmail + `'`
	for name, c := range map[string]struct {
		change          string
		paused, invited bool
	}{
		"unchanged":     {`SELECT 1`, false, true},
		"admin":         {`UPDATE people SET role = 'admin'` + olga, false, true},
		"member":        {`UPDATE people SET role = 'member'` + olga, true, false},
		"auditor":       {`UPDATE people SET role = 'auditor'` + olga, true, false},
		"removed":       {`DELETE FROM people` + olga, true, false},
		"invited again": {`UPDATE people SET id = 'f' || substr(id, 2)` + olga, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			OnBoth(t, func(t *testing.T, db string) {
				w, m := firstRelease(t, db)
				// Abe has yet to accept Olga's invitation, and Ann, an auditor, looks on.
				_, id, _ := strings.Cut(w.Values(`SELECT body FROM trail WHERE event = 'invite.issued'`)[0], `"subject":"`)
				invite, hash := identity.NewCredential(identity.Invite)
				bytes := fmt.Sprintf(`x'%x'`, hash)
				if sqldb.IsPostgres(db) {
					bytes = fmt.Sprintf(`decode('%x', 'hex')`, hash)
				}
				w.SQL(fmt.Sprintf(`INSERT INTO people SELECT 'ann', workspace, 'ann@acme.example', role, operator, password FROM people WHERE role = 'auditor';
					UPDATE people SET password = '' WHERE email = 'abe@acme.example';
					INSERT INTO credentials SELECT %s, '%.32s', workspace, 'csi', id, '', '[]', 1, %d FROM people WHERE password = ''; %s`,
					bytes, id, m.At.AddDate(0, 0, 7).UnixMicro(), c.change))
				w.Node = w.Run(w.Config())

				ann, agent := w.SignIn("ann@acme.example", ""), &Agent{Client: w.Client(m.Key)}
				Equal(t, "denied", agent.Propose("tasks.create", `{"title":"Call Ann"}`).State == action.Denied, c.paused)
				if c.paused {
					Eventually(t, "both delegations have an insight", func() bool {
						return strings.Count(ann.Get("/v1/insights").Body, string(store.DelegatorRemoved)) == 2
					})
				}
				accepted := w.Client("").Post("/v1/invites/accept", fmt.Sprintf(`{"invite":%q,"password":%q}`, invite, Password))
				Equal(t, "the invitation works", accepted.Status == 200, c.invited)
			})
		})
	}
}

// firstRelease loads the first release's database, and starts no server.
func firstRelease(t *testing.T, db string) (w *World, m memory) {
	w, folder := NewOn(t, db), t.TempDir()
	if sqldb.IsPostgres(db) {
		Must(t, os.CopyFS(folder, os.DirFS("testdata/v1/postgres")))
		w.SQL(read(t, folder, "dump.sql"))
	} else {
		Must(t, os.CopyFS(folder, os.DirFS("testdata/v1/sqlite")))
		write(t, read(t, folder, "countersign.db"), db)
	}
	Must(t, json.Unmarshal([]byte(read(t, folder, "memory.json")), &m))
	w.Clock.Set(m.At)
	w.TrailKey = filepath.Join(folder, "trail.key")
	return w, m
}
