package jsontree_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/config/jsontree"
)

func plain(t *testing.T, v jsontree.Value) any {
	list, object := []any{}, map[string]any{}
	for _, inner := range v.All {
		value := plain(t, inner)
		list, object[inner.Name()] = append(list, value), value
		if found, has := v.Get(inner.Name()); v.Kind() == jsontree.Object && (!has || found != inner) {
			t.Errorf("%q is not found", inner.Name())
		}
	}
	return [...]any{nil, v.Text() == "true", json.Number(v.Text()), v.Text(), list, object}[v.Kind()]
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`0`, ` {"b": [1.50, {}, [ ], null], "a": "\"\\,\u00e9", "": true} `, `{"a":1,"\u0061":2}`, `[1,]`, `1 2`, `"\`, `]]`, ``} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := jsontree.Parse(nil, text)
		if (err == nil) != jsontext.Value(text).IsValid() {
			t.Fatalf("got %v", err)
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(text))
		if decoder.UseNumber(); err == nil && (decoder.Decode(&want) != nil || !reflect.DeepEqual(plain(t, got), want)) {
			t.Fatalf("got %v, want %v", plain(t, got), want)
		}
	})
}

func TestTheLimitOnValuesIsExact(t *testing.T) {
	for items, want := range map[int]error{jsontree.MaxValues - 1: nil, jsontree.MaxValues: jsontree.ErrTooLarge} {
		if _, err := jsontree.Parse(nil, []byte("["+strings.Repeat("0,", items-1)+"[]]")); !errors.Is(err, want) {
			t.Errorf("%d items: got %v", items, err)
		}
	}
}
