package workspace

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// inspection is what can be told of an expression without running it.
type inspection struct {
	reads       []read
	comparisons []comparison
}

// read is one use of a variable, as far down as its keys are constant.
type read struct {
	variable string
	path     []string
	// guarded is the index of the first key whose absence the use allows for, or else the length of the path.
	guarded int
}

// comparison is a variable, or a field such as cost.currency, that is compared with, or searched for, a constant string.
type comparison struct{ variable, text string }

func (i *inspection) uses(variable string) bool {
	for _, r := range i.reads {
		if r.variable == variable {
			return true
		}
	}
	return false
}

// ReadsContext reports whether the expression depends on what the agent claims.
func (e *Expression) ReadsContext() bool { return e.uses(varContext) }

// ReadsLookup reports whether the expression depends on the action's lookup.
func (e *Expression) ReadsLookup() bool { return e.uses(varLookup) }

// ReadsAgent reports whether the expression depends on the agent's name.
func (e *Expression) ReadsAgent() bool { return e.uses(varAgent) }

// ReadsNow reports whether the expression depends on the time.
func (e *Expression) ReadsNow() bool { return e.uses(varNow) }

func inspect(tree *ast.AST, variables []string) (inspection, error) {
	var found inspection
	for _, e := range ast.MatchDescendants(ast.NavigateAST(tree), ast.AllMatcher()) {
		switch e.Kind() {
		case ast.IdentKind:
			// A loop variable of the same name counts too, which errs on the safe side.
			if name := strings.TrimPrefix(e.AsIdent(), "."); slices.Contains(variables, name) {
				found.reads = append(found.reads, follow(e, name))
			}
		case ast.LiteralKind:
			if d, ok := e.AsLiteral().(types.Double); ok && math.Abs(float64(d)) >= largestDouble {
				return found, fmt.Errorf("%g is too large to compare exactly: write it as a whole number with no point or exponent", d)
			}
		case ast.CallKind:
			if err := found.call(e.AsCall()); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}

func (i *inspection) call(call ast.CallExpr) error {
	args := call.Args()
	switch call.FunctionName() {
	case overloads.Matches:
		if _, constant := constantText(args[len(args)-1]); !constant {
			return errors.New("matches needs a constant pattern: write the pattern in the expression")
		}
	case operators.Equals, operators.NotEquals, operators.In:
		for side, arg := range args {
			others := []ast.Expr{args[1-side]}
			if others[0].Kind() == ast.ListKind {
				others = others[0].AsList().Elements()
			}
			for _, other := range others {
				if text, constant := constantText(other); constant {
					i.comparisons = append(i.comparisons, comparison{dotted(arg), text})
				}
			}
		}
	}
	return nil
}

// dotted names a variable or one of its fields, and gives "" for any other expression.
func dotted(e ast.Expr) string {
	switch {
	case e.Kind() == ast.IdentKind:
		return e.AsIdent()
	case e.Kind() == ast.SelectKind:
		return dotted(e.AsSelect().Operand()) + "." + e.AsSelect().FieldName()
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		key, _ := constantText(e.AsCall().Args()[1])
		return dotted(e.AsCall().Args()[0]) + "." + key
	}
	return ""
}

func constantText(e ast.Expr) (string, bool) {
	if e.Kind() != ast.LiteralKind {
		return "", false
	}
	text, ok := e.AsLiteral().(types.String)
	return string(text), ok
}

// follow climbs from a variable through the selections that are made on it.
func follow(e ast.NavigableExpr, variable string) read {
	r := read{variable: variable, guarded: math.MaxInt}
	for {
		parent, ok := e.Parent()
		if !ok {
			break
		}
		key, guarded, selects := selection(parent, e)
		if !selects {
			break
		}
		if guarded {
			r.guarded = min(r.guarded, len(r.path))
		}
		r.path, e = append(r.path, key), parent
	}
	r.guarded = min(r.guarded, len(r.path))
	return r
}

func selection(parent, operand ast.Expr) (key string, guarded, selects bool) {
	if parent.Kind() == ast.SelectKind {
		return parent.AsSelect().FieldName(), parent.AsSelect().IsTestOnly(), true
	}
	if parent.Kind() != ast.CallKind {
		return "", false, false
	}
	switch name, args := parent.AsCall().FunctionName(), parent.AsCall().Args(); name {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		key, selects = constantText(args[1])
		return key, name != operators.Index, selects && args[0].ID() == operand.ID()
	case operators.In:
		key, selects = constantText(args[0])
		return key, true, selects
	}
	return "", false, false
}

// checkAgainst refuses what the covered actions cannot supply. A parameter whose absence the expression allows for
// need be in only one of their schemas.
func (e *Expression) checkAgainst(budget *worklimit.Budget, covered []*Action) error {
	if len(covered) == 0 {
		return nil
	}
	budget.SpendEach(len(e.reads), 1+len(e.reads)/8)
	if e.ReadsLookup() && !slices.ContainsFunc(covered, func(a *Action) bool { budget.Spend(1); return a.Lookup != nil }) {
		return fmt.Errorf("the expression reads lookup, and %s has none: add a lookup to the action", covered[0].Name)
	}
	for _, r := range e.reads {
		if fields := []string{"amount", "currency"}; r.variable == varCost && len(r.path) > 0 && !slices.Contains(fields, r.path[0]) {
			return fmt.Errorf("cost has no field %s: %s", quote(r.path[0]), strictyaml.Suggest(r.path[0], fields))
		}
		if r.variable != varParams {
			continue
		}
		var failure error
		guarded, supplied := e.guards(r.path), false
		for i := 0; i < len(covered) && (!supplied || !guarded && failure == nil); i++ {
			budget.Spend(1)
			if err := covered[i].checkParameter(budget, r.path); err == nil {
				supplied = true
			} else if failure == nil {
				failure = err
			}
		}
		switch {
		case !supplied:
			return failure
		case failure != nil && !guarded:
			cause, _, _ := strings.Cut(failure.Error(), ": ")
			return fmt.Errorf(`%s: narrow the rule's "actions", or test for it with has()`, cause)
		}
	}
	return nil
}

// guards reports whether the expression allows for the absence of a parameter, or of one that holds it.
func (e *Expression) guards(path []string) bool {
	return slices.ContainsFunc(e.reads, func(r read) bool {
		end := r.guarded + 1
		return r.variable == varParams && end <= len(r.path) && end <= len(path) && slices.Equal(r.path[:end], path[:end])
	})
}
