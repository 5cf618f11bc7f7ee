package strictyaml_test

import (
	"reflect"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

func TestReadingListsAndWalking(t *testing.T) {
	for _, c := range []struct {
		text          string
		texts, chosen []string
		values        int
		fails         bool
	}{
		{"other: {key: a}", nil, nil, 3, false},
		{"list: []", []string{}, nil, 2, false},
		{"list: [B, a]", []string{"B", "a"}, []string{"b", "a"}, 4, false},
		{"list: [c]", []string{"c"}, []string{""}, 3, true},
	} {
		var r strictyaml.Reader
		root, values := r.Parse("file", c.text)[0], 0
		root.Walk(func(*strictyaml.Node) { values++ })
		list := root.Get("list")
		texts, chosen := r.Texts(list), strictyaml.SomeOf(&r, list.Elements(), "a", "b")
		if !reflect.DeepEqual(texts, c.texts) || !reflect.DeepEqual(chosen, c.chosen) || values != c.values || (r.Err() != nil) != c.fails {
			t.Errorf("%s: got %#v, %#v, %d values, error %v", c.text, texts, chosen, values, r.Err())
		}
		if len(root.Entries()) != 1 || list.Entries() != nil {
			t.Errorf("%s: only the root should have entries", c.text)
		}
	}
}
