package expr

import (
	"errors"
	"reflect"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

// jsonValue exposes parsed JSON to CEL without copying it. Members come in the order of their names, so that a loop always
// takes the same steps.
type jsonValue struct {
	json jsontree.Value
	// document is a pointer because CEL uses values as the keys of maps.
	document *Document
	// forIDs makes an error of each number that is not written in digits alone.
	forIDs bool
}

type (
	jsonList   struct{ jsonValue }
	jsonObject struct{ jsonValue }
)

func (v jsonValue) wrap(value jsontree.Value) ref.Val {
	switch value.Kind() {
	case jsontree.Object:
		return jsonObject{jsonValue{value, v.document, v.forIDs}}
	case jsontree.List:
		return jsonList{jsonValue{value, v.document, v.forIDs}}
	case jsontree.String:
		return types.String(value.Text())
	case jsontree.Bool:
		return types.Bool(value.Text() == "true")
	case jsontree.Number:
		if v.forIDs && !IsPlainInteger(value.Text()) {
			return types.NewErr("%s has a point or an exponent, and an id must be written in digits alone", value.Text())
		}
		return v.number(value)
	default:
		return types.NullValue
	}
}

// shortNumber is how many characters a number can have and be exact as either type, unless it has an exponent.
const shortNumber = 15

func (v jsonValue) number(value jsontree.Value) ref.Val {
	text, integer, double := value.Text(), value.Marks()&jsontree.MarkInteger != 0, value.Marks()&jsontree.MarkDouble != 0
	if len(text) > shortNumber {
		if converted := v.document.long[value]; converted != nil {
			return converted
		}
	} else if whole, isPlain := plainDigits(text); isPlain && (integer || !double) {
		return types.Int(whole)
	} else if !integer && value.Marks()&jsontree.MarkInexact == 0 && (double || strings.ContainsAny(text, ".eE")) {
		nearest, _ := strconv.ParseFloat(text, 64)
		return types.Double(nearest)
	}
	if converted, exact := convertNumber(text, integer, double); exact {
		return converted
	}
	return types.WrapErr(errInexact)
}

var errInexact = errors.New("the number cannot be held exactly")

func plainDigits(text string) (whole int64, isPlain bool) {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return 0, false
		}
		whole = whole*10 + int64(text[i]-'0')
	}
	return whole, true
}

func (v jsonValue) Size() ref.Val     { return types.Int(v.json.Len()) }
func (v jsonValue) IsZeroValue() bool { return v.json.Len() == 0 }
func (v jsonValue) Value() any        { return v.json }

func (jsonValue) ConvertToNative(to reflect.Type) (any, error) {
	return nil, errors.New("a JSON value cannot be converted to " + to.String())
}

func convertContainer(value ref.Val, own *types.Type, to ref.Type) ref.Val {
	switch to {
	case own:
		return value
	case types.TypeType:
		return own
	}
	return types.NewErr("type conversion error from '%s' to '%s'", own, to)
}

func (jsonList) Type() ref.Type                      { return types.ListType }
func (l jsonList) ConvertToType(to ref.Type) ref.Val { return convertContainer(l, types.ListType, to) }
func (l jsonList) Iterator() traits.Iterator         { return &jsonIterator{jsonValue: l.jsonValue} }

func (l jsonList) Get(index ref.Val) ref.Val {
	// An index may be any kind of number that is whole.
	i, isWhole := index.ConvertToType(types.IntType).(types.Int)
	if !isWhole || i.Equal(index) != types.True {
		return types.ValOrErr(index, "unsupported index value %v in list", index)
	}
	if i < 0 || int64(i) >= int64(l.json.Len()) {
		return types.NewErr("index '%d' out of range in list size '%d'", i, l.json.Len())
	}
	return l.wrap(l.json.At(int(i)))
}

func (l jsonList) Add(other ref.Val) ref.Val {
	items := make([]ref.Val, l.json.Len())
	for i, item := range l.json.All {
		items[i] = l.wrap(item)
	}
	return types.NewRefValList(types.DefaultTypeAdapter, items).Add(other)
}

func (l jsonList) Contains(wanted ref.Val) ref.Val {
	for _, item := range l.json.All {
		if wanted.Equal(l.wrap(item)) == types.True {
			return types.True
		}
	}
	return types.False
}

func (l jsonList) Equal(other ref.Val) ref.Val {
	list, is := other.(traits.Lister)
	if !is || list.Size() != l.Size() {
		return types.False
	}
	for i, item := range l.json.All {
		if types.Equal(l.wrap(item), list.Get(types.Int(i))) == types.False {
			return types.False
		}
	}
	return types.True
}

func (jsonObject) Type() ref.Type                      { return types.MapType }
func (o jsonObject) ConvertToType(to ref.Type) ref.Val { return convertContainer(o, types.MapType, to) }
func (o jsonObject) Iterator() traits.Iterator         { return &jsonIterator{jsonValue: o.jsonValue} }

func (o jsonObject) Find(key ref.Val) (ref.Val, bool) {
	if name, is := key.(types.String); is {
		if member, found := o.json.Get(string(name)); found {
			return o.wrap(member), true
		}
	}
	return nil, false
}

func (o jsonObject) Get(key ref.Val) ref.Val {
	if member, found := o.Find(key); found {
		return member
	}
	return types.NewErr("no such key: %v", key)
}

func (o jsonObject) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o jsonObject) Equal(other ref.Val) ref.Val {
	object, is := other.(traits.Mapper)
	if !is || object.Size() != o.Size() {
		return types.False
	}
	for _, member := range o.json.All {
		if theirs, found := object.Find(types.String(member.Name())); !found || types.Equal(o.wrap(member), theirs) == types.False {
			return types.False
		}
	}
	return types.True
}

// jsonIterator gives a list's items, or an object's names.
type jsonIterator struct {
	jsonValue
	next int
}

func (*jsonIterator) Type() ref.Type                 { return types.IteratorType }
func (*jsonIterator) ConvertToType(ref.Type) ref.Val { return types.NoSuchOverloadErr() }
func (*jsonIterator) Equal(ref.Val) ref.Val          { return types.NoSuchOverloadErr() }
func (it *jsonIterator) HasNext() ref.Val            { return types.Bool(it.next < it.json.Len()) }

func (it *jsonIterator) Next() ref.Val {
	if it.next == it.json.Len() {
		return nil
	}
	value := it.json.At(it.next)
	if it.next++; it.json.Kind() == jsontree.Object {
		return types.String(value.Name())
	}
	return it.wrap(value)
}

// IsPlainInteger reports whether a number is written in the one way that every service reads as the same id.
func IsPlainInteger(number string) bool { return !strings.ContainsAny(number, ".eE") && number != "-0" }
