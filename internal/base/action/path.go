package action

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// AnyStep is the step of a path that matches every member of an object, or every item of a list.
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

// pathsOf returns every reading of the names, sorted, each with a dot before it.
func pathsOf(names []string) (all []string) {
	for _, name := range names {
		if all = append(all, "."+name); Dotted(name) != name {
			all = append(all, "."+Dotted(name))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// paths holds what is left of some paths at one value, and is nil if nothing is. It caches its steps, so that a long list of
// paths is not scanned for every member of a document.
type paths struct {
	sorted []string
	steps  map[step]stepped
}

// step has no name where no path has the one that was asked for.
type step struct {
	name        string
	named, item bool
}

type stepped struct {
	rest    *paths
	arrived bool
}

func newPaths(sorted []string) *paths {
	if len(sorted) == 0 {
		return nil
	}
	return &paths{sorted: sorted}
}

// startingWith returns the paths that start with a step and go on, and whether one ends there.
func (p *paths) startingWith(name string) (longer []string, ends bool) {
	_, ends = slices.BinarySearch(p.sorted, "."+name)
	from, _ := slices.BinarySearch(p.sorted, "."+name+".")
	to, _ := slices.BinarySearch(p.sorted, "."+name+"/")
	return p.sorted[from:to], ends
}

// into takes one step. A member's name may itself hold dots, so every reading of a path is followed. A path that does
// not say which item of a list it means goes into all of them.
func (p *paths) into(name string, item bool) (rest *paths, arrived bool) {
	if p == nil {
		return nil, false
	}
	named, ends := p.startingWith(name)
	if ends {
		return nil, true
	}
	key := step{item: item}
	if len(named) > 0 {
		key.name, key.named = name, true
	}
	next, known := p.steps[key]
	if !known {
		if p.steps == nil {
			p.steps = map[step]stepped{}
		}
		next = p.follow(key, named)
		p.steps[key] = next
	}
	return next.rest, next.arrived
}

func (p *paths) follow(s step, named []string) stepped {
	starred, ends := p.startingWith(AnyStep)
	if ends {
		return stepped{arrived: true}
	}
	if s.item && len(named)+len(starred) == 0 {
		return stepped{rest: p}
	}
	var rest []string
	for _, path := range named {
		rest = append(rest, path[1+len(s.name):])
	}
	for _, path := range starred {
		rest = append(rest, path[1+len(AnyStep):])
	}
	for i := 0; s.item && i < len(p.sorted); i++ {
		_, isNamed := slices.BinarySearch(named, p.sorted[i])
		if _, isStarred := slices.BinarySearch(starred, p.sorted[i]); !isNamed && !isStarred {
			rest = append(rest, p.sorted[i])
		}
	}
	slices.Sort(rest)
	return stepped{rest: newPaths(slices.Compact(rest))}
}

// endsInText reports whether the paths go on into a string that holds JSON, as models often send in place of an object.
// It is masked whole.
func (p *paths) endsInText(value jsontext.Value) bool {
	return p != nil && value.Kind() == '"' && bytes.ContainsAny(value, "{[")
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

// find visits, in one pass, where each value that a path leads to is in a document. It reports whether that is JSON.
func (p *paths) find(document jsontext.Value, visit func(from, to int)) bool {
	if kind := document.Kind(); p == nil || kind != '{' && kind != '[' {
		return true
	}
	return p.findInside(newScanner(document), visit) == nil
}

func (p *paths) findInside(scanner *jsontext.Decoder, visit func(from, to int)) error {
	opening, err := scanner.ReadToken()
	isList := opening.Kind() == '['
	for i := 0; err == nil && scanner.PeekKind() != '}' && scanner.PeekKind() != ']'; i++ {
		var name string
		if isList {
			name = strconv.Itoa(i)
		} else if token, err := scanner.ReadToken(); err != nil {
			return err
		} else {
			name = token.String()
		}
		rest, arrived := p.into(name, isList)
		if kind := scanner.PeekKind(); rest != nil && (kind == '{' || kind == '[') {
			err = rest.findInside(scanner, visit)
			continue
		}
		var value jsontext.Value
		if value, err = scanner.ReadValue(); err == nil && (arrived || rest.endsInText(value)) {
			visit(int(scanner.InputOffset())-len(value), int(scanner.InputOffset()))
		}
	}
	if err == nil {
		_, err = scanner.ReadToken()
	}
	return err
}

// mask replaces each value that a path leads to. All else keeps its bytes.
func (p *paths) mask(document jsontext.Value) jsontext.Value {
	var masked jsontext.Value
	kept := 0
	valid := p.find(document, func(from, to int) {
		masked, kept = append(append(masked, document[kept:from]...), maskedJSON...), to
	})
	switch {
	case !valid:
		return jsontext.Value(maskedJSON)
	case masked == nil:
		return document
	}
	return append(masked, document[kept:]...)
}

// ValuesAt returns the values that the sensitive names lead to.
func ValuesAt(names []string, parameters jsontext.Value) (values []jsontext.Value) {
	newPaths(pathsOf(names)).find(parameters, func(from, to int) { values = append(values, parameters[from:to:to]) })
	return values
}
