package api_test

import (
	"fmt"
	"testing"

	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const noNotes = `{name: no_notes, actions: [notes.create], then: deny}`

func slower(t *testing.T, file, timeout string) string {
	return Edit(t, file, "    headers:\n", "    timeout: "+timeout+"\n    headers:\n")
}

func TestADeployKeepsAPersonsRule(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(File)
		agent := w.Owner.Delegate("trusted")
		w.Owner.Invite("adam@acme.example", "admin").Apply(w.Fill(withRule(t, noNotes))).Want(200)
		for _, timeout := range []string{"9s", "8s", "8s"} {
			w.Restart(slower(t, File, timeout))
			w.Owner.Get("/v1/workspace").Want(200, "timeout: "+timeout)
			agent.Expect(action.Denied, "rule.no_notes", "notes.create", note)
		}
		Equal(t, "versions", len(w.Values(`SELECT version FROM versions`)), 4)
		Contains(t, w.Log.String(), "kept=rules.no_notes")

		// Once the file has had the rule, it can also take it away.
		w.Restart(slower(t, withRule(t, noNotes), "8s"))
		w.Restart(File)
		agent.Expect(action.Succeeded, "policy.write", "notes.create", note)
		w.CheckTrail()
	})
}

func TestADeployThatConflictsKeepsWhatIsStored(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(withRule(t, Edit(t, noNotes, "deny", "hold")))
		agent := w.Owner.Delegate("trusted")
		w.Owner.Apply(w.Fill(withRule(t, noNotes))).Want(200)
		for range 2 {
			w.Restart(slower(t, File, "9s"))
			agent.Expect(action.Denied, "rule.no_notes", "notes.create", note)
			Lacks(t, w.Owner.Get("/v1/workspace").Body, "timeout: 9s")
			w.Owner.Get("/v1/insights").Want(200, "workspace.conflict", "rules.no_notes ("+OwnerEmail+", in version 2)")
		}
		w.Restart(slower(t, withRule(t, noNotes), "9s"))
		w.Owner.Get("/v1/workspace").Want(200, "timeout: 9s")
		Lacks(t, w.Owner.Get("/v1/insights").Body, "workspace.conflict")
	})
}

func TestAnOlderCopyNamesWhatItWouldUndo(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		w := NewOn(t, db).Start(File)
		adam, eve := w.Owner.Invite("adam@acme.example", "admin"), w.Owner.Invite("eve@acme.example", "admin")
		careful := func(by *Client, file string) Reply {
			return by.Do("PUT", "/v1/workspace?keep_others=true", w.Fill(file), "Content-Type", "application/yaml", "If-Match", by.Get("/v1/workspace").Header.Get("ETag"))
		}
		expiry := func(file, after string) string { return Edit(t, file, "expire_after: 7d", "expire_after: "+after) }
		denying := withRule(t, noNotes)
		careful(adam, denying).Want(200)
		careful(eve, expiry(File, "8d")).Want(409, "adam@acme.example added rules.no_notes in version 2")
		careful(eve, expiry(denying, "8d")).Want(200)
		careful(adam, denying).Want(409, "eve@acme.example changed approvals.expire_after in version 3")
		careful(adam, expiry(denying, "9d")).Want(409, "eve@acme.example changed approvals.expire_after in version 3")
		adam.Apply(w.Fill(expiry(denying, "9d"))).Want(200, `"undone":["eve@acme.example changed`)
		careful(adam, denying).Want(409, "eve@acme.example changed approvals.expire_after")

		careful(eve, expiry(withRule(t, Edit(t, noNotes, "deny", "hold")), "9d")).Want(200)
		careful(adam, expiry(File, "9d")).Want(409, "eve@acme.example changed rules.no_notes")
		adam.Apply(w.Fill(expiry(File, "9d"))).Want(200)
		careful(eve, expiry(denying, "9d")).Want(409, "adam@acme.example removed rules.no_notes")
		careful(adam, expiry(denying, "9d")).Want(200)
		careful(adam, expiry(File, "9d")).Want(200)
	})
}

func TestApplying(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	changed := w.Fill(Edit(t, File, "cap: 500", "cap: 400"))
	w.Owner.Do("PUT", "/v1/workspace", changed).Want(428)
	w.Owner.Do("PUT", "/v1/workspace", changed, "If-Match", `"7"`).Want(412)
	w.Owner.Apply(Edit(t, changed, "cap: 400", "cpa: 400")).Want(400, "workspace:", "cap")
	w.Owner.Apply(Edit(t, changed, "env: SHOP_AUTHORIZATION", "env: UNSET")).Want(400, "UNSET")
	w.Owner.Apply(changed).Want(200, `"version":2`)
	w.Owner.Apply(changed).Want(200, `"version":2`, `"changed":false`)

	w.Restart(File)
	Equal(t, "after a restart with the same file", w.Owner.Get("/v1/workspace").Body, changed)
	w.Restart(Edit(t, File, "cap: 500", "cap: 300"), Edit(t, File, "id: acme", "id: second"))
	Equal(t, "after a restart with another cap", w.Owner.Get("/v1/workspace").Body, changed)
	Contains(t, w.Log.String(), "level=WARN", "have each changed agents.")
	w.SignIn(OwnerEmail, "second")

	w.Stop()
	delete(w.Env, "SHOP_AUTHORIZATION")
	_, err := server.Open(t.Context(), w.Config(File))
	Contains(t, fmt.Sprint(err), "SHOP_AUTHORIZATION")
}
