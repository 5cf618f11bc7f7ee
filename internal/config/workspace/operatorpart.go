package workspace

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/expr"
)

// SameOperatorPart reports whether two files mean the same in all that only an operator may change.
func (f *File) SameOperatorPart(other *File) bool {
	return other != nil && f.operatorPart == other.operatorPart
}

// digestOperatorPart hashes a compiled value, so that layout, comments and spelt-out defaults make no difference. The
// hash is never stored. Every field counts, at any depth, so a new key is the operator's unless its field has a tag:
//
//	operator:"policy"   an admin may change it
//	operator:"derived"  it follows from other fields, or is not part of the file's meaning
//	operator:"set"      it counts, but the order of its items and any repeats do not
func digestOperatorPart(v reflect.Value, isSet bool) string {
	var parts []string
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return "absent"
		}
		// NewAt gets at a value in an unexported field.
		switch compiled := reflect.NewAt(v.Type().Elem(), v.UnsafePointer()).Interface().(type) {
		case *expr.Expression:
			return shortHash([]byte(compiled.Normal()))
		case *worklimit.Regexp:
			return shortHash([]byte(compiled.String()))
		}
		return digestOperatorPart(v.Elem(), false)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if tag := field.Tag.Get("operator"); tag != "policy" && tag != "derived" {
				parts = append(parts, digestOperatorPart(value, tag == "set"))
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			parts = append(parts, digestOperatorPart(key, false)+digestOperatorPart(value, false))
		}
	case reflect.Slice:
		if v.IsNil() {
			return "absent"
		} else if v.Type().Elem().Kind() == reflect.Uint8 {
			return shortHash(v.Bytes())
		}
		for _, item := range v.Seq2() {
			parts = append(parts, digestOperatorPart(item, false))
		}
	case reflect.String:
		return shortHash([]byte(v.String()))
	case reflect.Bool:
		return strconv.FormatBool(v.Bool())
	default:
		// This panics for anything but an integer, so that a field of another kind cannot go uncounted.
		return strconv.FormatInt(v.Int(), 10)
	}
	if isSet || v.Kind() == reflect.Map {
		slices.Sort(parts)
		parts = slices.Compact(parts)
	}
	return shortHash([]byte(strings.Join(parts, " ")))
}
