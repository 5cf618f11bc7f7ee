package importer_test

import (
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/countersign-gate/countersign/internal/evaluate/policytest"
)

func TestTheSetsWeighArguments(t *testing.T) {
	const repository = `"owner": {}, "repo": {}, `
	f := folder{}
	f.mcp("hub", "github-mcp-server",
		tool("create_gist", false, `"public": {"type": "boolean", "default": false}`), tool("create_repository", false, `"private": {}, "organization": {}`),
		tool("label_write", false, repository+`"method": {}`), tool("push_files", false, repository+`"files": {}`),
		tool("create_pull_request", false, repository+`"maintainer_can_modify": {}`), tool("create_pull_request_review", false, repository+`"event": {}`))
	files := fstest.MapFS{}
	f["w/inside.yaml"] = "boundaries: {inside: [acme/app.js]}"
	f["w/sets_test.yaml"] = strings.NewReplacer("@", "agent: assistant, action: ", "OURS", "owner: acme, repo: app.js").Replace(`
workspace: .
given: {contacted: [snippets]}
tests:
  - {name: secret, @snippets.create, parameters: {}, expect: {decision: hold, reason: policy.external_send}}
  - {name: public, @snippets.create, parameters: {public: true}, expect: {decision: hold, reason: floor.publish}}
  - {name: private, @repos.create, parameters: {private: true}, expect: {decision: permit}}
  - {name: unsaid, @repos.create, parameters: {}, expect: {decision: hold, reason: floor.publish}}
  - {name: inside, @labels.write, parameters: {OURS, method: create}, expect: {decision: permit}}
  - {name: outside, @labels.write, parameters: {owner: a, repo: b, method: create}, expect: {decision: hold, reason: floor.first_message}}
  - {name: delete, @labels.write, parameters: {OURS, method: delete}, expect: {decision: hold, reason: floor.foreign_record}}
  - {name: new method, @labels.write, parameters: {OURS, method: purge}, expect: {decision: hold, reason: floor.foreign_record}}
  - {name: push access, @pulls.create, parameters: {OURS, maintainer_can_modify: true}, expect: {decision: hold, reason: floor.permissions}}
  - {name: pending, @reviews.create, parameters: {OURS}, expect: {decision: permit}}
  - {name: approve, @reviews.create, parameters: {OURS, event: APPROVE}, expect: {decision: hold, reason: floor.commitment}}
  - {name: owners, @code.push, parameters: {OURS, files: [{path: a}, {path: docs/CODEOWNERS}]},
      expect: {decision: hold, matched: [floor.foreign_record, floor.permissions, policy.destructive]}}
`)
	for name, text := range f {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	results := must(policytest.Run(files, "w", time.Now()))
	equal(t, len(results), "12")
	for _, r := range results {
		if len(r.Failures) > 0 {
			t.Errorf("%s: %v", r.Name, r.Failures)
		}
	}
}
