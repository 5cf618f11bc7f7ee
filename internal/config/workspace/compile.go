package workspace

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// The variables of expressions.
const (
	varParams  = "params"
	varLookup  = "lookup"
	varResult  = "result"
	varContext = "context"
	varAction  = "action"
	varAgent   = "agent"
	varRisks   = "risks"
	varTo      = "to"
	varCost    = "cost"
	varNow     = "now"
)

// purpose says which variables an expression sees.
type purpose int

const (
	forLookups purpose = iota
	forFacts
	forResults
	forRules
)

func (p purpose) variables() []string {
	return [...][]string{
		forLookups: {varParams},
		forFacts:   {varParams, varLookup},
		forResults: {varParams, varResult},
		forRules:   {varParams, varLookup, varContext, varAction, varAgent, varRisks, varTo, varCost, varNow},
	}[p]
}

var environments = sync.OnceValues(func() (map[purpose]*cel.Env, error) {
	object, texts := cel.MapType(cel.StringType, cel.DynType), cel.ListType(cel.StringType)
	declared := map[string]*cel.Type{
		varParams: object, varContext: object, varLookup: cel.DynType, varResult: cel.DynType, varCost: cel.DynType,
		varAction: cel.StringType, varAgent: cel.StringType, varRisks: texts, varTo: texts, varNow: cel.TimestampType,
	}
	all := map[purpose]*cel.Env{}
	for use := forLookups; use <= forRules; use++ {
		options := []cel.EnvOption{
			cel.OptionalTypes(), ext.Strings(), cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true),
			cel.EnableMacroCallTracking(),
			cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
			cel.Function("under", cel.Overload("under_string_string",
				[]*cel.Type{cel.StringType, cel.StringType}, cel.BoolType, cel.BinaryBinding(under))),
		}
		for _, name := range use.variables() {
			options = append(options, cel.Variable(name, declared[name]))
		}
		env, err := cel.NewEnv(options...)
		if err != nil {
			return nil, err
		}
		all[use] = env
	}
	return all, nil
})

// under reports whether a path is the folder or lies within it, once both are cleaned.
func under(pathValue, folderValue ref.Val) ref.Val {
	name, isText := pathValue.(types.String)
	folder, folderIsText := folderValue.(types.String)
	if !isText || !folderIsText {
		return types.NewErr("under takes two strings")
	}
	// Systems disagree on whether a backslash separates, so a path on which the two readings differ has no answer.
	slashed := strings.NewReplacer(`\`, "/")
	asWindows := within(slashed.Replace(string(name)), slashed.Replace(string(folder)))
	if strings.ContainsRune(string(name), 0) ||
		!strings.Contains(string(folder), `\`) && asWindows != within(string(name), string(folder)) {
		return types.NewErr("the path %s holds a backslash or NUL that makes it ambiguous", quote(string(name)))
	}
	return types.Bool(asWindows)
}

func within(name, folder string) bool {
	name, folder = path.Clean(name), path.Clean(folder)
	rest, found := name, !path.IsAbs(name)
	if folder != "." {
		rest, found = strings.CutPrefix(name+"/", strings.TrimSuffix(folder, "/")+"/")
	}
	return found && !strings.HasPrefix(rest+"/", "../")
}

// Expression is a compiled CEL expression. It is safe for concurrent use.
type Expression struct {
	// Source is the expression as it was written, and normal as CEL prints it.
	Source, normal string
	program        cel.Program
	output         *cel.Type
	inspection
	// steps and slots are what a run needs to start. See [meters].
	steps, slots int
	// overLimit says why a stored file's expression was not compiled. It always fails then.
	overLimit error
}

// compile returns errors of the form "cause: fix". It spends from the patterns' budget.
func compile(patterns *regexps, use purpose, source string) (*Expression, error) {
	envs, err := environments()
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("the expression is empty: write one, or leave the key out")
	}
	if len(source) > maxExpressionBytes {
		worklimit.Stop("the expression is longer than the limit of %d bytes", maxExpressionBytes)
	}
	patterns.budget.Spend(1000 + 40*len(source))
	tree, issues := envs[use].Parse(source)
	if issues.Err() == nil {
		payForChecking(patterns, tree.NativeRep())
		tree, issues = envs[use].Check(tree)
	}
	if issues.Err() != nil {
		return nil, compileError(use, issues.Errors()[0])
	}
	e := &Expression{Source: strings.TrimSpace(source), output: tree.OutputType()}
	if e.inspection, err = inspect(tree.NativeRep(), use.variables()); err != nil {
		return nil, err
	}
	if e.normal, err = cel.AstToString(tree); err != nil {
		e.normal = e.Source
	}
	m := &meters{nextID: ast.MaxID(tree.NativeRep()), byID: map[int64]func(*run, ref.Val){}, regexps: patterns}
	e.steps = m.insert(tree.NativeRep().Expr()).steps
	e.slots = m.slots
	if e.program, err = envs[use].Program(tree, cel.EvalOptions(cel.OptOptimize), cel.CustomDecoratorV2(m.decorate)); err != nil {
		return nil, fmt.Errorf("the expression cannot run (%s): correct it", strictyaml.Clip(err.Error()))
	}
	return e, nil
}

// payForChecking allows for the checker, which copies all that it has inferred for each call, and for CEL compiling
// each pattern twice more.
func payForChecking(patterns *regexps, tree *ast.AST) {
	calls := 0
	typeSize(tree.Expr(), map[string]int{}, &calls)
	patterns.budget.SpendEach(calls, 200+4*calls)
	for _, e := range ast.MatchDescendants(ast.NavigateAST(tree), ast.FunctionMatcher(overloads.Matches)) {
		for _, arg := range e.AsCall().Args() {
			text, _ := constantText(arg)
			if pattern, err := parseRegexp(patterns.budget, text); err == nil {
				patterns.budget.SpendEach(programSize(pattern), 40)
			}
		}
	}
}

func compileError(use purpose, cause *cel.Error) error {
	message, _, _ := strings.Cut(cause.Message, " (in container")
	message, _, _ = strings.Cut(message, " (did you mean")
	hint := "write CEL, in which text has quotes of its own, as in \"'EUR'\""
	if name, found := strings.CutPrefix(message, "undeclared reference to "); found {
		name, _, _ = strings.Cut(strings.TrimPrefix(name, "'"), "'")
		hint = "text needs quotes of its own, as in \"'EUR'\"; for a variable, " + strictyaml.Suggest(name, use.variables())
	}
	return fmt.Errorf("the expression does not compile at character %d, %s: %s",
		cause.Location.Column()+1, strictyaml.Clip(message), hint)
}

func (e *Expression) checkCondition() error {
	if kind := e.output.Kind(); kind != types.BoolKind && kind != types.DynKind {
		return fmt.Errorf("the condition gives %s, not true or false: compare it with something", e.output)
	}
	return nil
}
