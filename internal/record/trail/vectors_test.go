package trail_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/record/trail"
)

func TestTheFormatPagesVectors(t *testing.T) {
	page, err := os.ReadFile("../../../docs/trail-format.md")
	must(t, err)
	vectors := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```\\w+ (\\w+)\n(.*?)```").FindAllStringSubmatch(strings.ReplaceAll(string(page), "\r\n", "\n"), -1) {
		vectors[block[1]] = block[2]
	}
	head, err := trail.OpenHead([]byte(vectors["head"]), []byte(vectors["key"]))
	must(t, err)
	if report := against(t, head, vectors["export"]); !report.OK || report.Rows != head.Size {
		t.Errorf("the export: %+v", report)
	}

	var (
		tree  trail.Tree
		roots string
	)
	for line := range strings.Lines(vectors["export"]) {
		var row trail.Row
		must(t, json.Unmarshal([]byte(line), &row))
		body, hash, err := row.Seal()
		must(t, err)
		if row.Seq == 1 && string(body)+"\n" != vectors["hashed"] {
			t.Errorf("row 1 is sealed as %s", body)
		}
		tree.Append(hash[:])
		roots += tree.Root().String() + "\n"
	}
	if roots != vectors["roots"] {
		t.Errorf("the roots are\n%s", roots)
	}

	verdict := trail.Row{Action: "payments.refund", Decision: "hold", Digest: strings.TrimSpace(vectors["digest"])}
	for _, name := range []string{"whole", "masked"} {
		if err := verdict.CheckDigest(vectors[name]); err != nil {
			t.Errorf("the %s payload: %v", name, err)
		}
		if verdict.CheckDigest(strings.Replace(vectors[name], "1990", "199", 1)) == nil {
			t.Errorf("the %s payload leads to the digest with another amount", name)
		}
	}

	var receipt trail.Receipt
	must(t, json.Unmarshal([]byte(vectors["receipt"]), &receipt, json.RejectUnknownMembers(true)))
	if rows, err := receipt.Check(head); err != nil || len(rows) != 2 || receipt.Head != vectors["head"] {
		t.Errorf("the receipt: %d rows, %v", len(rows), err)
	}
}
