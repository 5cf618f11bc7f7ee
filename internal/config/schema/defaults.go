package schema

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

// The limits stop a schema whose defaults contain themselves, and a long default in each item of a long list.
const maxDefaults, maxDefaultBytes = 10_000, 1 << 20

// filler writes a value out again, with the defaults of its absent members.
type filler struct {
	*Schema
	out          []byte
	filled, most int
}

// fill returns the parameters with their defaults, frozen, or nil if none is missing. Filling again changes nothing.
func (s *Schema) fill(parameters jsontree.Value, size int) (jsontext.Value, error) {
	f := filler{Schema: s, out: make([]byte, 0, size+64), most: size + maxDefaultBytes}
	err := worklimit.Do(func() error { f.write(parameters, s.certain.of[s.root]); return nil })
	if err != nil || f.filled == 0 {
		return nil, err
	}
	frozen, err := action.Freeze(f.out)
	if err != nil {
		return nil, fmt.Errorf("with their defaults, %w", err)
	}
	return frozen, nil
}

func (f *filler) write(value jsontree.Value, of shape) {
	if f.budget.Spend(1 + len(value.Text())/32); f.filled > maxDefaults || len(f.out) > f.most {
		worklimit.Stop("too many defaults would have to be filled in, over the limit of %d or of %d bytes: send the values", maxDefaults, maxDefaultBytes)
	}
	switch value.Kind() {
	case jsontree.List:
		f.out = append(f.out, '[')
		for i, item := range value.All {
			if f.separate(); item.Kind() < jsontree.List {
				f.write(item, nil)
			} else {
				f.write(item, f.certain.item(of, i))
			}
		}
		f.out = append(f.out, ']')
	case jsontree.Object:
		f.out = append(f.out, '{')
		for _, member := range value.All {
			f.writeMember(member.Name(), member, of)
		}
		f.writeAbsent(value, of)
		f.out = append(f.out, '}')
	case jsontree.String:
		f.out, _ = jsontext.AppendQuote(f.out, value.Text()) // It was parsed, so it is valid.
	default:
		f.out = append(f.out, value.Text()...)
	}
}

func (f *filler) writeAbsent(object jsontree.Value, of shape) {
	written := map[string]bool{}
	for _, part := range of {
		f.budget.Spend(1 + 2*len(f.parts[part].defaults))
		for _, p := range f.parts[part].defaults {
			if _, present := object.Get(p.name); !present && !written[p.name] {
				written[p.name] = true
				f.filled++
				f.writeMember(p.name, p.value, of)
			}
		}
	}
}

func (f *filler) writeMember(name string, value jsontree.Value, of shape) {
	f.separate()
	f.out, _ = jsontext.AppendQuote(f.out, name)
	if f.out = append(f.out, ':'); value.Kind() < jsontree.List {
		f.write(value, nil)
	} else {
		f.write(value, f.certain.member(of, name))
	}
}

func (f *filler) separate() {
	if last := f.out[len(f.out)-1]; last != '[' && last != '{' {
		f.out = append(f.out, ',')
	}
}
