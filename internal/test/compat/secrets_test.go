package compat_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// pathToken is plainly a credential, so a new file could not hold it.
const pathToken = "Zq9xT4mK2vB8nL6wR1cY7dHs"

// storeFile replaces the text of the first release's only version.
func (r upgrade) storeFile(text string) {
	source := fmt.Sprintf(`X'%x'`, text)
	if sqldb.IsPostgres(r.DB) {
		source = fmt.Sprintf(`'\x%x'`, text)
	}
	r.SQL(fmt.Sprintf(`UPDATE versions SET source = %s; UPDATE workspaces SET file_digest = '%[2]x', applied_digest = '%[2]x'`, source, sha256.Sum256([]byte(text))))
}

// sendShopTo gives the stored actions the targets and digests that the first release gave those of a shop with a path.
func (r upgrade) sendShopTo(path string) {
	r.SQL(fmt.Sprintf(`UPDATE payloads SET body = replace(body, '%[1]s"', '%[1]s%[2]s"'), masked = replace(masked, '%[1]s"', '%[1]s%[2]s"')`, r.Shop.URL, path))
	for _, row := range r.Values(`SELECT a.id || ' ' || a.name || ' ' || p.body FROM actions a JOIN payloads p ON p.seq = a.content_seq WHERE a.connector = 'shop'`) {
		parts := strings.SplitN(row, " ", 3)
		var payload struct {
			Data map[string]jsontext.Value `json:"data"`
		}
		Must(r.T, json.Unmarshal([]byte(parts[2]), &payload))
		d := payload.Data
		digest := sha256.Sum256(fmt.Appendf(nil, `{"nonce":%s,"action":%q,"parameters":%s,"facts":%s,"target":%s}`, d["nonce"], parts[1], d["parameters"], d["facts"], d["target"]))
		r.SQL(fmt.Sprintf(`UPDATE actions SET digest = '%x' WHERE id = '%s'`, digest, parts[0]))
	}
}

func (r upgrade) withTokenInPath() string {
	return r.Fill(Edit(r.T, r.file, `    url: "SHOP_URL"`, `    url: "SHOP_URL/`+pathToken+`"`))
}

func TestTheFirstReleasesWorkGoesOnAndItsAddressesAreNotShown(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		r.UnguardTrail()
		r.storeFile(r.withTokenInPath())
		r.sendShopTo("/" + pathToken)
		r.SQL(`UPDATE payloads SET body = '{"salt":"s","data":{"error":{"code":"unknown","message":"HTTP 500: at /` + pathToken + `/notes"},"result":{"at":"/` + pathToken + `"}}}', masked = ''
			WHERE seq = (SELECT outcome_seq FROM actions WHERE dead_letter)`)
		agent := r.start(r.withTokenInPath())
		auditor := r.Owner.Invite("au@acme.example", "auditor")
		card := auditor.Card(r.Refund)
		Equal(t, "the target", card.Target, "POST /refunds at "+r.Shop.URL+"/…")
		auditor.Get("/v1/insights").Want(200, "workspace.unsafe", "URL's path")
		// Later rows have the digest that this test made, which the released row cannot be given.
		Lacks(t, auditor.Get("/v1/trail/actions/"+r.Refund+"/receipt").Want(200).Body, pathToken)
		dead := All[inbox.Card](auditor, "/v1/dead-letter")[0].TraceID
		Lacks(t, auditor.Get("/v1/trail/actions/"+dead).Want(200, "HTTP 500: at [redacted]/notes", `"at":"[redacted]"`).Body, pathToken)

		r.Shop.Next("/"+pathToken+"/refunds", Respond(503, "", "Retry-After", "600"), Respond(200, `{"self":"/`+pathToken+`"}`))
		r.Owner.Approve(r.Refund)
		Eventually(t, "a failed try", func() bool { return strings.HasSuffix(r.Owner.Story(r.Refund), "attempt.failed") })
		r.Restart(r.withTokenInPath())
		r.Clock.Advance(11 * time.Minute)
		Equal(t, "the result", string(agent.Await(r.Refund, action.Succeeded).Result), `{"self":"/[redacted]"}`)
		Equal(t, "digest", r.Owner.Card(r.Refund).Digest, card.Digest)
		lost, reply := r.retryDeadLetter()
		reply.Want(200)
		agent.Await(lost, action.Succeeded)

		for _, path := range []string{"/v1/trail/export?payloads=true", "/v1/workspace", "/v1/workspace/versions/1", "/v1/insights"} {
			Lacks(t, auditor.Get(path).Want(200).Body, pathToken)
		}
		admin := r.Owner.Invite("al@acme.example", "admin")
		admin.Apply(Edit(t, admin.Get("/v1/workspace").Body, "rules:\n", "rules:\n  - {name: no, actions: [notes.create], then: deny}\n")).Want(200)
	})
}

func TestAPathThatChangedBeforeTheUpgradeStillRenewsARequest(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		r.UnguardTrail()
		r.storeFile(r.withTokenInPath())
		r.sendShopTo("/staging")
		r.start()
		Lacks(t, r.Owner.Answer(r.Refund, "approve").Want(409).Body, pathToken, "staging")
		r.Owner.Post("/v1/dead-letter/"+All[inbox.Card](r.Owner, "/v1/dead-letter")[0].TraceID+"/retry", `{"accept_duplicate":true}`).Want(409)
		Equal(t, "calls", len(r.Shop.Calls("/")), 0)
	})
}

func TestTheFirstReleasesOutboxLosesItsURLs(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		r.UnguardTrail()
		hook := r.Shop.URL + "/hook/" + pathToken
		r.Env["HOOK"] = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
		r.storeFile(r.Fill(r.file) + "\nwebhooks: [{url: '" + hook + "', secret: {env: HOOK}, events: [request.escalated]}]\n")
		message := "The webhook at " + hook + " could not be delivered, and was given up."
		r.SQL(`INSERT INTO insights VALUES ('i', 'acme', 12, 'notice.failed', '` + message + `', '{"id":"i","kind":"notice.failed","message":"` + message + `"}');
			INSERT INTO notices VALUES ('n', 'acme', 12, '` + hook + `', 0, 0, '{"event":"insight.created","news":{"message":"` + message + `"}}')`)
		r.start()
		Eventually(t, "the waiting notice", func() bool { return len(r.Shop.Calls("/hook/"+pathToken)) > 0 })
		shown := r.Owner.Get("/v1/insights").Want(200, "The webhook at "+r.Shop.URL+"/… could not").Body
		Lacks(t, shown+r.Shop.Calls("/hook/")[0].Body+strings.Join(r.Values(`SELECT subject FROM insights`), ""), pathToken)
	})
}

// Nothing is proposed here, so nothing is sent.
func TestAStoredCredentialOverPlainHTTPDoesNotFailARestart(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		r.UnguardTrail()
		file := r.Fill(Edit(t, r.file, "connectors:\n", "connectors:\n  crm: {type: http, url: 'http://crm.invalid', headers: {Authorization: {env: SHOP_AUTHORIZATION}}}\n"))
		r.storeFile(file)
		r.start(file)
		r.Owner.Get("/v1/insights").Want(200, "workspace.unsafe", "insecure: true")
		r.Owner.Apply(Edit(t, file, "crm: {", "crm: {timeout: 5s, ")).Want(400, "insecure: true")
		r.Owner.Apply(Edit(t, file, "crm: {", "crm: {insecure: true, ")).Want(200)
		Lacks(t, r.Owner.Get("/v1/insights").Body, "workspace.unsafe")
	})
}
