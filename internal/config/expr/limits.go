package expr

import "github.com/countersign-gate/countersign/internal/base/worklimit"

// The limits on evaluating. Each grows with the bytes of the parameters, the context and the lookup.
const (
	baseSteps, stepsPerByte, maxSteps = 1_000_000, 20, 30_000_000
	// One expression may build this much text and this many lists.
	baseBytes, bytesPerByte = 1 << 20, 8
)

// The limits on compiling.
const (
	maxExpressionBytes = 32 << 10
	// maxTypeSize stops x.map(a, {a: a}).map(a, {a: a})…, whose type doubles with each call.
	maxTypeSize = 64
)

// BudgetFor returns the budget of a proposal of so many bytes, for its schema, facts and rules together.
func BudgetFor(bytes int) *worklimit.Budget {
	return worklimit.NewBudget(min(baseSteps+stepsPerByte*int64(bytes), maxSteps))
}
