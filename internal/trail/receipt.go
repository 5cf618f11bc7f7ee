package trail

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"
)

// ReceiptFormat marks a file as a receipt.
const ReceiptFormat = "countersign-receipt/1"

// Receipt proves, with only the verifier key, that one action's rows are in the trail.
type Receipt struct {
	Format  string      `json:"format"`
	TraceID string      `json:"trace_id"`
	Head    string      `json:"head" doc:"The signed head."`
	Rows    []ProvenRow `json:"rows" nullable:"false"`
}

// ProvenRow is a row with its path to the head's root.
type ProvenRow struct {
	// Row is without its hash.
	Row jsontext.Value `json:"row"`
	// Proof holds hashes in base64, from the leaf up.
	Proof []string `json:"proof" nullable:"false"`
	// Payload is the exact text that the row's payload or masked digest covers. It is absent if erased or withheld.
	Payload string `json:"payload_body,omitempty"`
}

// Covers reports whether text is the row's payload, whole or with its sensitive values masked.
func (r Row) Covers(text string) bool {
	digest := Digest(text)
	return digest == r.Payload || digest == r.Masked
}

// Digest returns the hex SHA-256 of a payload.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Check returns the receipt's rows if each is in the tree of the head, which the caller has opened with the key.
func (r Receipt) Check(head Head) ([]Row, error) {
	if r.Format != ReceiptFormat {
		return nil, fmt.Errorf("its format is not %s", ReceiptFormat)
	}
	if len(r.Rows) == 0 {
		return nil, errors.New("the receipt has no rows")
	}
	rows := make([]Row, len(r.Rows))
	for i, proven := range r.Rows {
		parsed, err := parseRow(proven.Row)
		if err == nil {
			err = json.Unmarshal(parsed.body, &rows[i])
		}
		if err != nil {
			return nil, fmt.Errorf("entry %d is not a row: %w", i+1, err)
		}
		row, hash := rows[i], sha256.Sum256(parsed.body)
		proof := make(tlog.RecordProof, len(proven.Proof))
		for j, text := range proven.Proof {
			// One that does not parse stays zero, and so fails the proof.
			proof[j], _ = tlog.ParseHash(text)
		}
		switch {
		case parsed.hash != nil, tlog.CheckRecord(proof, head.Size, head.Root, row.Seq-1, tlog.RecordHash(hash[:])) != nil:
			return nil, fmt.Errorf("row %d is not in the signed tree: it or its proof was changed", row.Seq)
		case row.TraceID != r.TraceID:
			return nil, fmt.Errorf("row %d belongs to another action", row.Seq)
		case i == 0 && row.Event != "verdict", i > 0 && row.Seq <= rows[i-1].Seq:
			return nil, errors.New("the rows do not run in order from the verdict")
		case proven.Payload != "" && !row.Covers(proven.Payload):
			return nil, fmt.Errorf("the payload of row %d is not the one that was recorded", row.Seq)
		case proven.Payload != "":
			if err := row.CheckDigest(proven.Payload); err != nil {
				return nil, fmt.Errorf("row %d: %w", row.Seq, err)
			}
		}
	}
	return rows, nil
}
