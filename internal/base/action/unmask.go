package action

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Unmask puts back the sensitive values that an editor left masked. It refuses to guess which one is meant.
func (m Mask) Unmask(edited, original jsontext.Value) (jsontext.Value, error) {
	unmasked, err := newPaths(m.paths).unmask(edited, original, "")
	if err != nil {
		return nil, err
	}
	return Object(Members(unmasked))
}

func (p *paths) unmask(edited, original jsontext.Value, at string) (_ jsontext.Value, err error) {
	if p == nil || !bytes.Contains(edited, []byte(maskedJSON)) {
		return edited, nil
	}
	isList := edited.Kind() == '['
	all, originals := parts(edited), parts(original)
	switch {
	case len(all) == 0:
		return edited, nil
	case edited.Kind() != original.Kind():
		originals = nil
	case isList:
		originals = p.matchItems(all, originals)
	}
	for _, step := range slices.Sorted(maps.Keys(all)) {
		switch rest, arrived := p.into(step, isList); {
		case !arrived && !rest.endsInText(originals[step]):
			if all[step], err = rest.unmask(all[step], originals[step], at+step+"."); err != nil {
				return nil, err
			}
		case string(all[step]) != maskedJSON:
		case originals[step] == nil:
			return nil, fmt.Errorf("it is not clear which hidden value %q stands for: type the value, "+
				"or do not change a list's items while you add, remove or move others", at+step)
		default:
			all[step] = originals[step]
		}
	}
	return withParts(edited, all), nil
}

// matchItems gives each item of an edited list the original that it came from, where that is clear: an index alone
// would give one payee another's account once an item is removed or moved.
func (p *paths) matchItems(edited, originals map[string]jsontext.Value) map[string]jsontext.Value {
	// shown holds the originals' indexes by how they looked, and typed the edited items' by how they look.
	looks, shown, typed := map[string]jsontext.Value{}, map[string][]string{}, map[string][]string{}
	for i := range max(len(edited), len(originals)) {
		step, look := strconv.Itoa(i), jsontext.Value(maskedJSON)
		if original := originals[step]; original != nil {
			if rest, arrived := p.into(step, true); !arrived {
				look = rest.mask(original)
			}
			looks[step], shown[string(look)] = look, append(shown[string(look)], step)
		}
		if item := edited[step]; item != nil {
			typed[string(item)] = append(typed[string(item)], step)
		}
	}
	if len(edited) == len(originals) && !anyMoved(edited, looks) {
		return originals
	}
	matched := map[string]jsontext.Value{}
	for look, steps := range typed {
		if from := shown[look]; len(from) == len(steps) {
			for i, step := range steps {
				matched[step] = originals[from[i]]
			}
		}
	}
	return matched
}

// anyMoved reports whether an edited item has gained a value that another has lost.
func anyMoved(edited, shown map[string]jsontext.Value) bool {
	type member struct{ name, value string }
	gone, come := map[member]bool{}, map[member]bool{}
	for step, item := range edited {
		was, is := leaves(shown[step], ""), leaves(item, "")
		for name, value := range was {
			gone[member{name, value}] = gone[member{name, value}] || is[name] != value && value != maskedJSON
		}
		for name, value := range is {
			come[member{name, value}] = come[member{name, value}] || was[name] != value
		}
	}
	for m, arrived := range come {
		if arrived && gone[m] {
			return true
		}
	}
	return false
}

// leaves returns a value's strings, numbers and literals by their paths.
func leaves(value jsontext.Value, at string) map[string]string {
	all := map[string]string{}
	for step, part := range parts(value) {
		maps.Copy(all, leaves(part, at+"/"+step))
	}
	if len(all) == 0 {
		all[at] = string(value)
	}
	return all
}
