package trail

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/countersign-gate/countersign/internal/base/plaintext"
)

// Report is what verifying found.
type Report struct {
	OK bool `json:"ok"`
	// Rows counts the rows that verified.
	Rows int64 `json:"rows"`
	// BrokenAt is the seq that the first bad row should have had, or nil where none can be named.
	BrokenAt *int64 `json:"broken_at"`
	Problem  string `json:"problem,omitempty"`
}

// Verifier checks a chain row by row from its start, in constant memory. The zero value is ready for use.
type Verifier struct {
	// Head, if set, is a signed head that the chain must reach and agree with.
	Head *Head
	// Partial lets the chain start at any row.
	Partial bool

	// before counts the rows that a partial chain leaves out. tree is kept only if it is needed.
	before    int64
	tree      *Tree
	rewritten bool
	rows      int64
	last      [sha256.Size]byte
	problem   string
	row       parsedRow
}

// Resume returns a verifier that goes on from rows that were checked earlier, given their tree and the last one's hash.
func Resume(tree Tree, last [sha256.Size]byte) *Verifier {
	return &Verifier{rows: tree.Size, last: last, tree: &tree}
}

// Tree returns the tree of a resumed verifier's rows, and the last one's hash.
func (v *Verifier) Tree() (Tree, [sha256.Size]byte) { return *v.tree, v.last }

const hashMismatch = "its content does not match its hash: one of them was changed"

// Stored checks the next row as the database holds it. It returns false once the chain is broken.
func (v *Verifier) Stored(seq int64, body, hash []byte) bool {
	if v.problem != "" {
		return false
	}
	sum := sha256.Sum256(body)
	if !bytes.Equal(sum[:], hash) {
		return v.fail(hashMismatch)
	}
	switch err := v.row.parse(body); {
	case err != nil:
		return v.fail(err.Error())
	case !bytes.Equal(v.row.body, body):
		return v.fail("it is not stored in the RFC 8785 form in which rows are sealed")
	case v.row.seq != seq:
		return v.fail(fmt.Sprintf("it is stored as row %d, but its seq is %d", seq, v.row.seq))
	}
	return v.extend(sum)
}

// Exported checks the next line of an export, however its keys are ordered and spaced. A blank line is skipped. It
// returns false once the chain is broken.
func (v *Verifier) Exported(line []byte) bool {
	if v.problem != "" {
		return false
	}
	if line = trimLine(line); len(line) == 0 {
		return true
	}
	line, err := withoutPayload(line)
	if err == nil {
		err = v.row.parse(line)
	}
	switch sum := sha256.Sum256(v.row.body); {
	case err != nil:
		return v.fail(err.Error())
	case !v.row.hasHash:
		return v.fail("it has no hash")
	case !isHexOf(v.row.hash, sum):
		return v.fail(hashMismatch)
	default:
		return v.extend(sum)
	}
}

// Report describes the rows seen so far. A chain with no rows is not ok.
func (v *Verifier) Report() Report {
	next := v.rows + 1
	switch {
	case v.rewritten:
		return Report{Problem: v.problem}
	case v.problem != "":
		return Report{Rows: v.rows - v.before, BrokenAt: &next, Problem: fmt.Sprintf("row %d: %s", next, v.problem)}
	case v.rows == 0:
		return Report{BrokenAt: &next, Problem: "there are no rows: if this is an export, check that it finished"}
	case v.Head != nil && v.rows < v.Head.Size:
		return Report{Rows: v.rows, BrokenAt: &next, Problem: fmt.Sprintf("row %d is missing: the head covers %d rows, so the tail was cut off, "+
			"or the export is older than the head", next, v.Head.Size)}
	}
	return Report{OK: true, Rows: v.rows - v.before}
}

// extend adds the row that was parsed last to the chain.
func (v *Verifier) extend(sum [sha256.Size]byte) bool {
	row := &v.row
	if v.Partial && v.rows == 0 && row.seq > 1 && len(row.prev) == 2*sha256.Size {
		v.rows, v.before = row.seq-1, row.seq-1
		_, _ = hex.Decode(v.last[:], row.prev)
	}
	switch {
	case row.seq < 1:
		return v.fail("it has no seq, or one that is not a positive integer")
	case row.seq != v.rows+1:
		return v.fail(fmt.Sprintf("row %d stands in its place: rows were removed, added or reordered", row.seq))
	case v.rows == 0 && !isHexOf(row.prev, v.last):
		return v.fail("its prev is not the 64 zeros that start a chain")
	case !isHexOf(row.prev, v.last):
		return v.fail(fmt.Sprintf("its prev is not the hash of row %d: one of the two was replaced", v.rows))
	}
	v.rows, v.last = row.seq, sum
	if v.tree == nil && v.Head != nil {
		v.tree = &Tree{}
	}
	if v.tree != nil {
		v.tree.Append(v.last[:])
	}
	if v.rewritten = v.Head != nil && v.rows == v.Head.Size && v.tree.Root() != v.Head.Root; v.rewritten {
		return v.fail(fmt.Sprintf("the chain holds together, but rows 1 to %d are not the ones that were signed: it was rewritten from one of them on, "+
			"and an earlier head can show which", v.rows))
	}
	return true
}

func (v *Verifier) fail(problem string) bool {
	v.problem = problem
	return false
}

func isHexOf(text []byte, sum [sha256.Size]byte) bool {
	var want [2 * sha256.Size]byte
	hex.Encode(want[:], sum[:])
	return bytes.Equal(text, want[:])
}

func trimLine(line []byte) []byte {
	return bytes.Trim(plaintext.Bytes(line), " \t\r\n")
}
