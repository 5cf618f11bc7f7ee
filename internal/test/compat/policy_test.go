package compat_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestARuleBindsTheRequestsThatItHeldBeforeTheUpgrade(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		// The released file has no such rule, so this writes what the first release would have stored under one.
		r.changeStoredFile("rules:\n", "rules:\n  - {name: cfo, actions: [payments.refund], then: hold, approvers: [[abe@acme.example]]}\n")
		r.SQL(fmt.Sprintf(`UPDATE payloads SET body = replace(body, '"matched":[', '"matched":[{"layer":"policy","rule":"rule.cfo","effect":"hold"},')
			WHERE seq = (SELECT content_seq FROM actions WHERE id = '%s')`, r.Refund))
		r.start()
		r.Owner.Get("/v1/requests/"+r.Refund).Want(200, `"approvers":[]`, `"unapprovable":true`, `"rule":"rule.cfo"`)
		r.Owner.Answer(r.Refund, "approve").Want(403)
		Equal(t, "calls", len(r.Shop.Calls("/")), 0)
	})
}

// changeStoredFile edits the released database's one version of the file, and returns its text.
func (r upgrade) changeStoredFile(oldThenNew ...string) string {
	text := Edit(r.T, r.Values(`SELECT ` + r.asText("source") + ` FROM versions`)[0], oldThenNew...)
	r.SQL(fmt.Sprintf(`UPDATE versions SET source = %s; UPDATE workspaces SET file_digest = '%[2]x', applied_digest = '%[2]x'`,
		r.asBytes(text), sha256.Sum256([]byte(text))))
	return text
}

func (r upgrade) asText(column string) string {
	if sqldb.IsPostgres(r.DB) {
		return "convert_from(" + column + ", 'UTF8')"
	}
	return "CAST(" + column + " AS TEXT)"
}

func (r upgrade) asBytes(text string) string {
	if sqldb.IsPostgres(r.DB) {
		return fmt.Sprintf("decode('%x', 'hex')", text)
	}
	return fmt.Sprintf("x'%x'", text)
}

func TestAStoredFileThatIsNowRefusedStillServes(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		stored := r.changeStoredFile("\nactions:\n", "\nactions:\n  notes.touch: {connector: shop, operation: PUT /notes, risk: read}\n")
		agent := r.start(stored)
		r.Owner.Get("/v1/insights").Want(200, "workspace.unsafe", "cannot be a read")
		agent.Expect(action.Held, "floor.foreign_record", "notes.touch", `{}`)

		r.Owner.Apply(Edit(t, stored, "rules:\n", "rules:\n  - {name: more, actions: [notes.touch], then: deny}\n")).Want(200)
		r.Owner.Apply(Edit(t, stored, "PUT /notes,", "PUT /memos,")).Want(400, "cannot be a read")
		r.Owner.Apply(Edit(t, stored, "PUT /notes, risk: read", "PUT /notes, risk: destructive")).Want(200)
		Lacks(t, r.Owner.Get("/v1/insights").Body, "workspace.unsafe")
	})
}

func TestAChangeFromBeforeTheUpgradeOutlivesADeploy(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		deployed := r.changeStoredFile()
		edited := Edit(t, deployed, "rules:\n", "rules:\n  - {name: none, actions: [notes.create], then: deny}\n")
		r.SQL(fmt.Sprintf(`INSERT INTO versions VALUES ('acme', 2, 1, 'person:adam@acme.example', %s);
			UPDATE workspaces SET version = 2, file_digest = '%x'`, r.asBytes(edited), sha256.Sum256([]byte(edited))))
		deployed = Edit(t, deployed, "expire_after: 7d", "expire_after: 8d")
		r.start(deployed).Expect(action.Denied, "rule.none", "notes.create", `{"text":"x"}`)
		r.Owner.Get("/v1/workspace").Want(200, "expire_after: 8d")
		r.Owner.Do("PUT", "/v1/workspace?keep_others=true", deployed, "Content-Type", "application/yaml", "If-Match", `"3"`).Want(409, "adam@acme.example added rules.none")
	})
}
