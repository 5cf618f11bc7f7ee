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
	unmasked, err := m.paths.unmask(edited, original, "")
	if err != nil {
		return nil, err
	}
	return Object(Members(unmasked))
}

func (p paths) unmask(edited, original jsontext.Value, at string) (_ jsontext.Value, err error) {
	if len(p) == 0 || !bytes.Contains(edited, []byte(maskedJSON)) {
		return edited, nil
	}
	isList := edited.Kind() == '['
	all, originals := parts(edited), parts(original)
	if len(all) == 0 {
		return edited, nil
	} else if edited.Kind() != original.Kind() {
		originals = nil
	} else if isList {
		originals = p.matchItems(all, originals)
	}
	for _, step := range slices.Sorted(maps.Keys(all)) {
		switch rest, arrived := p.into(step, isList); {
		case !arrived:
			if all[step], err = rest.unmask(all[step], originals[step], at+step+"."); err != nil {
				return nil, err
			}
		case string(all[step]) != maskedJSON:
		case originals[step] == nil:
			return nil, fmt.Errorf("it is not clear which hidden value %q stands for: type the value, "+
				"or edit a list one item at a time, and leave the others as they are", at+step)
		default:
			all[step] = originals[step]
		}
	}
	return withParts(edited, all), nil
}

// matchItems gives each item of an edited list the original that it came from, where that is certain: an index alone
// would give one payee another's account once an item is removed or moved.
func (p paths) matchItems(edited, originals map[string]jsontext.Value) map[string]jsontext.Value {
	// shown holds the originals' indexes by how they looked, and typed the edited items' by how they look.
	shown, typed := map[string][]string{}, map[string][]string{}
	inPlace, changed := len(edited) == len(originals), 0
	for i := range max(len(edited), len(originals)) {
		step, look := strconv.Itoa(i), maskedJSON
		if original := originals[step]; original != nil {
			if rest, arrived := p.into(step, true); !arrived {
				look = string(rest.mask(original))
			}
			shown[look] = append(shown[look], step)
		}
		if item := edited[step]; item != nil {
			if typed[string(item)] = append(typed[string(item)], step); string(item) != look {
				changed++
			}
		}
	}
	// With two items changed, they may have been swapped as well.
	inPlace = inPlace && changed <= 1
	matched := map[string]jsontext.Value{}
	for look, steps := range typed {
		for i, step := range steps {
			switch from := shown[look]; {
			case inPlace && (from == nil || slices.Contains(from, step)):
				matched[step] = originals[step]
			case len(from) == len(steps):
				matched[step] = originals[from[i]]
			}
		}
	}
	return matched
}
