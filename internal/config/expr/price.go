package expr

import (
	"strings"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
)

// bytesPerStep is how much text one step reads or writes.
const bytesPerStep = 8

// price spends what a call with these arguments is about to take. A method's receiver is the first.
type price func(r *run, args []ref.Val)

var (
	// freeCalls take the same time whatever their arguments hold.
	freeCalls = []string{
		operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional, operators.NotStrictlyFalse,
		operators.Negate, operators.Subtract, operators.Multiply, operators.Divide, operators.Modulo, operators.OptSelect,
		overloads.TypeConvertDyn, overloads.TypeConvertType, "or", "orValue", "value", "hasValue", "first", "last",
		"optional.of", "optional.ofNonZeroValue", "of", "ofNonZeroValue",
	}
	comparisons = []string{operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals}
)

// priceOf has a default for the functions whose time and result are linear in their arguments.
func priceOf(function string) price {
	switch function {
	case operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		return priceComparison
	case operators.In:
		return priceIn
	case overloads.Size:
		return func(r *run, args []ref.Val) { r.read(args[0]) }
	case overloads.StartsWith, overloads.EndsWith:
		return func(r *run, args []ref.Val) { r.read(args[1]) }
	case overloads.Contains:
		return func(r *run, args []ref.Val) { r.search(textOf(args[0]), textOf(args[1])) }
	case "indexOf", "lastIndexOf":
		return func(r *run, args []ref.Val) {
			r.Budget.SpendEach(1+len(textOf(args[0]))/bytesPerStep, 2+len(textOf(args[1]))/4)
		}
	case "charAt":
		return func(r *run, args []ref.Val) { r.read(args[0]) }
	case "replace":
		return priceReplace
	case "split":
		return priceSplit
	case "join":
		return priceJoin
	case "format":
		return priceFormat
	case "under":
		return func(r *run, args []ref.Val) { r.Budget.Spend(40 + len(textOf(args[0])) + len(textOf(args[1]))) }
	}
	if strings.HasPrefix(function, "get") {
		// A part of a time. Its zone is read from the database of zones on each call.
		return func(r *run, args []ref.Val) { r.Budget.Spend((len(args) - 1) * (500 + len(textOf(args[len(args)-1])))) }
	}
	return func(r *run, args []ref.Val) {
		for _, arg := range args {
			r.make(1, len(textOf(arg))+itemBytes*lengthOf(arg))
		}
	}
}

// itemBytes is what an item of a list takes, apart from its text.
const itemBytes = 32

func textOf(v ref.Val) string {
	switch v := v.(type) {
	case types.String:
		return string(v)
	case types.Bytes:
		return string(v)
	}
	return ""
}

// lengthOf is 0 for anything but a list or a map.
func lengthOf(v ref.Val) int {
	if container, is := v.(interface {
		traits.Sizer
		traits.Iterable
	}); is {
		size, _ := container.Size().(types.Int)
		return int(size)
	}
	return 0
}

func (r *run) read(v ref.Val) { r.Budget.Spend(len(textOf(v)) / bytesPerStep) }

// readKey pays for a key, which an error will repeat if it is absent.
func (r *run) readKey(v ref.Val) { r.Budget.Spend(len(textOf(v)) / 4) }

// search allows for the text that is written to collide with the hash that Go searches by.
func (r *run) search(text, part string) { r.Budget.SpendEach(1+len(text)/64, 2+len(part)/256) }

// make pays for count pieces of a result.
func (r *run) make(count, bytes int) {
	if total := int64(count) * int64(bytes); total > int64(r.bytesLeft) {
		r.keep(r.bytesLeft + 1)
	}
	r.keep(count * bytes)
	r.Budget.Spend(count * bytes / bytesPerStep)
}

func (r *run) keep(bytes int) {
	if r.bytesLeft -= bytes; r.bytesLeft < 0 {
		worklimit.Stop("it builds more than the limit of %d bytes", r.mostBytes())
	}
}

// weigh walks a value, and returns about how many bytes it would take if no part of it were shared.
func (r *run) weigh(v ref.Val) int { return r.weighWith(v, 8, 8) }

// weighAsTree is weigh for a value that will be made of Go's slices and maps.
func (r *run) weighAsTree(v ref.Val) int { return r.weighWith(v, itemBytes, 400) }

func (r *run) weighWith(v ref.Val, perValue, perMap int) (bytes int) {
	bytes = perValue + len(textOf(v))
	r.Budget.Spend(6 + len(textOf(v))/itemBytes)
	switch v := v.(type) {
	case *types.Optional:
		if v.HasValue() {
			bytes += r.weighWith(v.GetValue(), perValue, perMap)
		}
	case traits.Lister:
		for items := v.Iterator(); items.HasNext() == types.True; {
			bytes += r.weighWith(items.Next(), perValue, perMap)
		}
	case traits.Mapper:
		for keys := v.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			bytes += r.weighWith(key, perValue, perMap) + r.weighWith(v.Get(key), perValue, perMap)
		}
		bytes += perMap
	}
	return bytes
}

func priceComparison(r *run, args []ref.Val) {
	if a, b := args[0], args[1]; lengthOf(a) == lengthOf(b) && a.Type() == b.Type() {
		if _, isText := a.(types.String); isText && len(textOf(b)) < len(textOf(a)) {
			a = b
		}
		r.weigh(a)
	}
}

func priceIn(r *run, args []ref.Val) {
	if _, isList := args[1].(traits.Lister); isList {
		each := 3 + len(textOf(args[0]))/256
		if lengthOf(args[0]) > 0 || args[0].Type() == types.OptionalType {
			each = r.weigh(args[0])
		}
		r.Budget.SpendEach(lengthOf(args[1]), each)
	} else {
		r.read(args[0])
	}
}

// occurrences counts a part in a text, as far as the optional last argument lets it matter.
func (r *run) occurrences(text, part string, most []ref.Val) int {
	r.search(text, part)
	count := strings.Count(text, part)
	for _, v := range most {
		if n, is := v.(types.Int); is && n >= 0 && int64(n) < int64(count) {
			return int(n)
		}
	}
	return count
}

func priceReplace(r *run, args []ref.Val) {
	count := r.occurrences(textOf(args[0]), textOf(args[1]), args[3:])
	r.make(count, len(textOf(args[2])))
	r.make(1, len(textOf(args[0])))
	r.Budget.Spend(count)
}

func priceSplit(r *run, args []ref.Val) {
	r.make(1+r.occurrences(textOf(args[0]), textOf(args[1]), args[2:]), itemBytes/2)
}

func priceJoin(r *run, args []ref.Val) {
	if len(args) > 1 {
		r.make(lengthOf(args[0]), len(textOf(args[1])))
	}
	r.make(1, r.weigh(args[0]))
}

// priceFormat allows for escapes, for each level of a list being written out again, and for a double's 400 digits.
func priceFormat(r *run, args []ref.Val) {
	r.make(1, len(textOf(args[0])))
	r.make(strings.Count(textOf(args[0]), "%"), 512)
	weight := r.weigh(args[1])
	r.make(3, weight)
	r.Budget.Spend(weight)
}
