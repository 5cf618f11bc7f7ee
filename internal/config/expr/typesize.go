package expr

import (
	"maps"

	"cel.dev/cel-go/common/ast"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
)

// typeSize returns at least the size of the type that CEL's checker will give a parsed expression, and counts its
// nodes. The checker's time grows with both.
func typeSize(e ast.Expr, variables map[string]int, nodes *int) int {
	largest := func(all ...ast.Expr) int {
		size := 1
		for _, part := range all {
			size = max(size, typeSize(part, variables, nodes))
		}
		return size
	}
	size := 1
	switch e.Kind() {
	case ast.IdentKind:
		size = max(size, variables[e.AsIdent()])
	case ast.SelectKind:
		size = largest(e.AsSelect().Operand())
	case ast.ListKind:
		*nodes++
		size += largest(e.AsList().Elements()...)
	case ast.MapKind:
		keys, values := 1, 1
		for _, entry := range e.AsMap().Entries() {
			keys, values = max(keys, largest(entry.AsMapEntry().Key())), max(values, largest(entry.AsMapEntry().Value()))
		}
		*nodes++
		size += keys + values
	case ast.StructKind:
		for _, field := range e.AsStruct().Fields() {
			largest(field.AsStructField().Value())
		}
	case ast.CallKind:
		*nodes++
		if size = largest(e.AsCall().Args()...); e.AsCall().IsMemberFunction() {
			size = max(size, largest(e.AsCall().Target()))
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		item, start := largest(loop.IterRange()), largest(loop.AccuInit())
		variables = maps.Clone(variables)
		variables[loop.IterVar()], variables[loop.AccuVar()] = max(item-1, 1), start
		variables[loop.AccuVar()] = largest(loop.LoopCondition(), loop.LoopStep())
		size = largest(loop.Result())
	}
	if size > maxTypeSize {
		worklimit.Stop("the expression nests more than the limit of %d lists and maps", maxTypeSize)
	}
	return size
}
