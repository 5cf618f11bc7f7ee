package expr

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
)

// No expression can spell these names.
const (
	meterFunction = "@meter"
	meterVariable = "@run"
)

// meters makes an expression pay for each call before it is made, and for each iteration of a loop. CEL's own cost limit
// counts a call afterwards, when its result has been allocated. So arguments are wrapped in calls of meterFunction.
type meters struct {
	nextID int64
	// byID holds what each such call does with the value that passes through it.
	byID map[int64]func(*run, ref.Val)
	// slots is how many arguments a run has to keep until the last of their call is known.
	slots   int
	regexps *worklimit.Regexps
}

// fixedCost is the steps of one pass over an expression, apart from what depends on the values, and the bytes of the
// lists and maps that it writes out.
type fixedCost struct{ steps, bytes int }

func (c *fixedCost) add(other fixedCost) { c.steps, c.bytes = c.steps+other.steps, c.bytes+other.bytes }

func (m *meters) wrap(e ast.Expr, meter func(*run, ref.Val)) {
	factory := ast.NewExprFactory()
	inner := factory.NewUnspecifiedExpr(e.ID())
	inner.SetKindCase(e)
	m.nextID++
	m.byID[m.nextID] = meter
	// Only a node without children can be given a new id and leave theirs alone.
	e.SetKindCase(factory.NewUnspecifiedExpr(0))
	e.RenumberIDs(func(int64) int64 { return m.nextID })
	e.SetKindCase(factory.NewCall(0, meterFunction, inner))
}

// insert adds the meters to a checked expression.
func (m *meters) insert(e ast.Expr) fixedCost {
	total := fixedCost{steps: 2}
	if isConstant(e) {
		text, _ := constantText(e)
		return fixedCost{steps: 1 + len(text)/bytesPerStep}
	}
	switch e.Kind() {
	case ast.SelectKind:
		total.add(m.insert(e.AsSelect().Operand()))
	case ast.ListKind:
		total.add(fixedCost{4, 96 + 32*e.AsList().Size()})
		for _, item := range e.AsList().Elements() {
			total.add(m.insert(item))
		}
	case ast.MapKind:
		total.add(fixedCost{8, 400 + 64*e.AsMap().Size()})
		for _, entry := range e.AsMap().Entries() {
			total.add(m.insert(entry.AsMapEntry().Key()))
			total.add(m.insert(entry.AsMapEntry().Value()))
			m.wrap(entry.AsMapEntry().Key(), (*run).payToRead)
		}
	case ast.StructKind:
		for _, field := range e.AsStruct().Fields() {
			total.add(m.insert(field.AsStructField().Value()))
			m.wrap(field.AsStructField().Value(), func(r *run, v ref.Val) { r.payToBuild(4, r.sizeOf(v)) })
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		iteration := m.insert(loop.LoopCondition())
		iteration.add(m.insert(loop.LoopStep()))
		// Only map and filter keep anything of an iteration.
		if iteration.bytes = max(iteration.bytes-96, 0); loop.AccuInit().Kind() != ast.ListKind {
			iteration.bytes = 0
		}
		m.wrap(loop.LoopCondition(), func(r *run, _ ref.Val) {
			r.Budget.Spend(iteration.steps)
			r.reserve(iteration.bytes)
		})
		for _, part := range []ast.Expr{loop.IterRange(), loop.AccuInit(), loop.Result()} {
			total.add(m.insert(part))
		}
	case ast.CallKind:
		total.add(m.insertInCall(e.AsCall()))
	}
	return total
}

// isConstant reports whether CEL works the value out when it compiles.
func isConstant(e ast.Expr) bool {
	return e.Kind() == ast.LiteralKind || e.Kind() == ast.ListKind &&
		!slices.ContainsFunc(e.AsList().Elements(), func(item ast.Expr) bool { return item.Kind() != ast.LiteralKind })
}

func (m *meters) insertInCall(call ast.CallExpr) (total fixedCost) {
	name, args := call.FunctionName(), call.Args()
	if call.IsMemberFunction() {
		args = slices.Concat([]ast.Expr{call.Target()}, args)
	}
	for _, arg := range args {
		total.add(m.insert(arg))
	}
	isLiteral := func(e ast.Expr) bool { return e.Kind() == ast.LiteralKind }
	isAccumulator := func(e ast.Expr) bool { return e.Kind() == ast.IdentKind && e.AsIdent()[0] == '@' }
	switch {
	case len(args) == 0, slices.Contains(freeCalls, name), name == operators.Add && isAccumulator(args[0]):
	case slices.Contains(comparisons, name) && slices.ContainsFunc(args, isLiteral):
	case name == operators.In && isConstant(args[1]):
		total.steps += args[1].AsList().Size() / 4
		m.wrap(args[0], (*run).payToRead)
	case name == operators.Index, name == operators.OptIndex:
		if !isLiteral(args[1]) {
			m.wrap(args[1], (*run).payForKey)
		}
	case name == overloads.Matches:
		text, _ := constantText(args[1])
		pattern, err := m.regexps.Compile(text)
		if err != nil {
			break // CEL reports it.
		}
		m.wrap(args[0], func(r *run, v ref.Val) { pattern.SpendFor(r.Budget, textOf(v)) })
	case len(args) == 1 && isLiteral(args[0]) && overloads.IsTypeConversionFunction(name):
	default:
		m.meterCall(args, priceOf(name))
	}
	return total
}

// meterCall has the last argument pay for the call. CEL stops at an argument that fails, so the others are known by then.
func (m *meters) meterCall(args []ast.Expr, pay price) {
	first, last := m.slots, m.slots+len(args)-1
	m.slots += len(args)
	for i, arg := range args {
		m.wrap(arg, func(r *run, v ref.Val) {
			if r.args[first+i] = v; first+i == last && !types.IsError(v) {
				pay(r, r.args[first:last+1])
				clear(r.args[first : last+1])
			}
		})
	}
}

// decorate gives the calls of meterFunction their meaning.
func (m *meters) decorate(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if call, is := step.(interpreter.InterpretableCall); is && call.Function() == meterFunction {
		return &metered{call.ID(), call.Args()[0], m.byID[call.ID()]}, nil
	}
	return step, nil
}

type metered struct {
	id    int64
	inner interpreter.InterpretableV2
	meter func(*run, ref.Val)
}

func (m *metered) ID() int64 { return m.id }

func (m *metered) Eval(a interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(a, m.Exec)
}

func (m *metered) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	value := m.inner.Exec(frame)
	found, _ := frame.ResolveName(meterVariable)
	r, running := found.(*run)
	if !running {
		return types.NewErr("the expression runs without a budget")
	}
	// CEL turns a panic into text, so the limit is noted on the way out.
	if r.stopped = worklimit.Do(func() error { m.meter(r, value); return nil }); r.stopped != nil {
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: r.stopped.Error()})
	}
	return value
}
