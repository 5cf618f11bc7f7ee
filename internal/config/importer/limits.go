package importer

import (
	"fmt"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// The limits on one import. A schema is copied into each operation that refers to it, so a short document can stand
// for a vast file.
const (
	MaxDocumentBytes = 64 << 20
	maxValues        = 4_000_000
	maxSchemaDepth   = 90
	// importSteps is for checking the actions one by one, and again for fitting them into the folder.
	importSteps = 2_000_000_000
	maxURLBytes = 8 << 10
)

var errTooDeep = fmt.Errorf("it is nested deeper than %d levels", maxSchemaDepth)

// within runs an import, and words a limit that it meets.
func within(run func(*worklimit.Budget) (*Result, error)) (result *Result, err error) {
	err = worklimit.Do(func() (err error) {
		result, err = run(worklimit.NewBudget(importSteps))
		return err
	})
	if worklimit.IsLimit(err) {
		err = fmt.Errorf("nothing was written, because this is too much to import: %w. Take out the operations that no agent needs", err)
	}
	return result, err
}

// measure pays for copying and rewriting a value, in which finding one key means reading them all. It returns its depth.
func measure(budget *worklimit.Budget, n *node) (depth int) {
	if n == nil {
		return 0
	}
	budget.Spend(20 + len(n.Text))
	budget.SpendEach(len(n.Fields)+len(n.Items), len(n.Fields)/2+len(n.Items)/16)
	for _, item := range n.Items {
		depth = max(depth, measure(budget, item))
	}
	for _, f := range n.Fields {
		depth = max(depth, measure(budget, f.Key), measure(budget, f.Value))
	}
	return depth + 1
}

// offers collects what will be written.
type offers struct {
	all   []*offer
	bytes int
}

// add stops the import once its file is certain to be too large.
func (s *offers) add(o *offer) {
	s.all = append(s.all, o)
	if s.bytes += o.bytes; s.bytes > maxOfferedBytes {
		worklimit.Stop("its actions take more than the limit of %d MiB", maxOfferedBytes>>20)
	}
}

// maxOfferedBytes is more than a workspace holds, since the actions that an operator has deleted are offered again.
const maxOfferedBytes = 2 * workspace.MaxBytes
