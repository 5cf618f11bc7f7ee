package workspace

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/strictyaml"
)

// Variables are what an expression sees. Without a document, params and context are empty and lookup is null.
type Variables struct {
	Params, Lookup, Context *Document
	Action, Agent           string
	Facts                   action.Facts
	Now                     time.Time
	// Unknown names variables that have no value yet. An expression that needs one fails.
	Unknown []string

	result *Document
}

func (v *Variables) document(variable string) *Document {
	switch variable {
	case varParams:
		return v.Params
	case varLookup:
		return v.Lookup
	case varContext:
		return v.Context
	case varResult:
		return v.result
	case varCost:
		if c := v.Facts.Cost; c != nil {
			// The exponent makes the amount a double even where it is whole.
			return newDocument(map[string]any{"amount": number(c.Amount.String() + "e0"), "currency": c.Currency}, nil)
		}
	}
	return nil
}

// activation shows Variables to CEL.
type activation Variables

func (a *activation) Parent() cel.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	if slices.Contains(a.Unknown, name) {
		return nil, false
	}
	if d := (*Variables)(a).document(name); d != nil {
		return d.value, true
	}
	switch name {
	case varParams, varContext:
		return map[string]any{}, true
	case varLookup, varResult, varCost:
		return types.NullValue, true
	case varAction:
		return types.String(a.Action), true
	case varAgent:
		return types.String(a.Agent), true
	case varTo:
		return types.NewStringList(types.DefaultTypeAdapter, a.Facts.To), true
	case varNow:
		return types.Timestamp{Time: a.Now.UTC()}, true
	case varRisks:
		risks := make([]string, len(a.Facts.Risks))
		for i, risk := range a.Facts.Risks {
			risks[i] = string(risk)
		}
		return types.NewStringList(types.DefaultTypeAdapter, risks), true
	}
	return nil, false
}

func (r read) String() string { return strings.Join(append([]string{r.variable}, r.path...), ".") }

// checkExact looks for inexact numbers beforehand, because CEL's `in` and `==` pass over an error inside a list.
func (e *Expression) checkExact(v *Variables) error {
	for _, r := range e.reads {
		if d := v.document(r.variable); d != nil && d.inexact && anyLeaf(d.converted, r.path, isError) {
			return fmt.Errorf("%s holds a number that is too large or has too many digits to check exactly", r)
		}
	}
	return nil
}

func (e *Expression) evaluate(v *Variables) (ref.Val, error) {
	if err := e.checkExact(v); err != nil {
		return nil, err
	}
	value, _, err := e.program.Eval((*activation)(v))
	if err != nil {
		return nil, errors.New(strictyaml.Clip(err.Error()))
	}
	return value, nil
}

func isError(leaf any) bool {
	_, is := leaf.(*types.Err)
	return is
}

// Holds evaluates a condition. Anything but true or false is an error.
func (e *Expression) Holds(v *Variables) (bool, error) {
	value, err := e.evaluate(v)
	if err != nil {
		return false, err
	}
	holds, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gives %s, not true or false", value.Type().TypeName())
	}
	return bool(holds), nil
}

// json evaluates to the form that [decode] returns.
func (e *Expression) json(v *Variables) (any, error) {
	value, err := e.evaluate(v)
	if err != nil {
		return nil, err
	}
	return toTree(value)
}

func (e *Expression) text(v *Variables) (string, error) {
	value, err := e.evaluate(v)
	if err != nil {
		return "", err
	}
	text, ok := value.(types.String)
	if !ok {
		return "", fmt.Errorf("it gives %s, not text", value.Type().TypeName())
	}
	return string(text), nil
}

func toTree(value ref.Val) (_ any, err error) {
	switch value := value.(type) {
	case *types.Err:
		return nil, value
	case types.Null:
		return nil, nil
	case types.Bool:
		return bool(value), nil
	case types.String:
		return string(value), nil
	case types.Int:
		return number(strconv.FormatInt(int64(value), 10)), nil
	case types.Uint:
		return number(strconv.FormatUint(uint64(value), 10)), nil
	case types.Double:
		if math.IsNaN(float64(value)) || math.IsInf(float64(value), 0) {
			return nil, errors.New("it gives a number that is not finite")
		}
		return number(strconv.FormatFloat(float64(value), 'f', -1, 64)), nil
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return toTree(value.GetValue())
	case traits.Lister:
		list := []any{}
		for items := value.Iterator(); items.HasNext() == types.True; {
			item, err := toTree(items.Next())
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	case traits.Mapper:
		object := map[string]any{}
		for keys := value.Iterator(); keys.HasNext() == types.True; {
			key, ok := keys.Next().(types.String)
			if !ok {
				return nil, errors.New("it gives a map whose keys are not text")
			}
			if object[string(key)], err = toTree(value.Get(key)); err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	return nil, fmt.Errorf("it gives %s, which JSON cannot hold", value.Type().TypeName())
}
