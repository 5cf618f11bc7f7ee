package action

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// AnyStep is the step of a path that stands for every member of an object, or every item of a list.
const AnyStep = "*"

var bracketed = regexp.MustCompile(`\[(\d*|\*)\]`)

// Dotted writes the steps of a path that are in brackets with dots: cards[0] is cards.0, and cards[] is cards.*.
func Dotted(path string) string {
	if !strings.Contains(path, "[") {
		return path
	}
	return bracketed.ReplaceAllString(strings.ReplaceAll(path, "[]", "[*]"), ".$1")
}

// IsPath reports whether a sensitive name can mean more than the parameter that is called so.
func IsPath(name string) bool { return strings.ContainsAny(name, ".[*") }

// paths holds what is left of some paths at one value. The empty one means the value itself.
type paths []string

func pathsOf(names []string) (all paths) {
	for _, name := range names {
		if all = append(all, "."+name); Dotted(name) != name {
			all = append(all, "."+Dotted(name))
		}
	}
	return all
}

// into takes one step. A member's name may itself hold dots, so every reading of a path is followed. A path that does
// not say which item of a list it means goes into all of them.
func (p paths) into(step string, item bool) (rest paths, arrived bool) {
	for _, path := range p {
		taken := false
		for _, spelling := range []string{step, AnyStep} {
			if after, found := strings.CutPrefix(path[1:], spelling); found && after == "" {
				return nil, true
			} else if found && after[0] == '.' {
				rest, taken = append(rest, after), true
			}
		}
		if item && !taken {
			rest = append(rest, path)
		}
	}
	return rest, false
}

// endsInText reports whether the paths go on into a string that holds JSON, as models often send in place of an object.
// It is masked whole.
func (p paths) endsInText(value jsontext.Value) bool {
	return len(p) > 0 && value.Kind() == '"' && bytes.ContainsAny(value, "{[")
}

// parts splits an object by its names, or a list by its indexes.
func parts(value jsontext.Value) map[string]jsontext.Value {
	var items []jsontext.Value
	if value.Kind() != '[' || json.Unmarshal(value, &items) != nil {
		return Members(value)
	}
	all := make(map[string]jsontext.Value, len(items))
	for i, item := range items {
		all[strconv.Itoa(i)] = item
	}
	return all
}

// withParts is the reverse of parts, for a value of the same kind as like.
func withParts(like jsontext.Value, all map[string]jsontext.Value) jsontext.Value {
	var (
		joined jsontext.Value
		err    error
	)
	if like.Kind() == '[' {
		items := make([]jsontext.Value, len(all))
		for i := range items {
			items[i] = all[strconv.Itoa(i)]
		}
		joined, err = json.Marshal(items, jsontext.PreserveRawStrings(true))
	} else {
		joined, err = Object(all)
	}
	if err != nil {
		return jsontext.Value(maskedJSON)
	}
	return joined
}

// rewrite replaces each value that a path leads to. All else keeps its bytes.
func (p paths) rewrite(value jsontext.Value, with func(jsontext.Value) jsontext.Value) jsontext.Value {
	if len(p) == 0 {
		return value
	}
	all, changed := parts(value), false
	for step, part := range all {
		if rest, arrived := p.into(step, value.Kind() == '['); arrived || rest.endsInText(part) {
			all[step] = with(part)
		} else {
			all[step] = rest.rewrite(part, with)
		}
		changed = changed || !bytes.Equal(all[step], part)
	}
	if !changed {
		return value
	}
	return withParts(value, all)
}

func (p paths) mask(value jsontext.Value) jsontext.Value {
	return p.rewrite(value, func(jsontext.Value) jsontext.Value { return jsontext.Value(maskedJSON) })
}

// ValuesAt returns the values that the sensitive names lead to, in no order.
func ValuesAt(names []string, parameters jsontext.Value) (values []jsontext.Value) {
	pathsOf(names).rewrite(parameters, func(value jsontext.Value) jsontext.Value {
		values = append(values, value)
		return value
	})
	return values
}
