package testbed

import (
	"reflect"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// asStored ignores what storing a value loses.
var asStored = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }), cmpopts.EquateEmpty(), cmpopts.EquateApproxTime(time.Microsecond),
}

// CheckCache fails the test if the store's cache holds anything but what the database does. No cache can know of
// what a test edits there itself.
func (w *World) CheckCache(cached, stored any) {
	if !w.edited.Load() && !reflect.DeepEqual(cached, stored) && !cmp.Equal(cached, stored, asStored) {
		w.T.Errorf("the store's cache is stale (-cached +stored):\n%s", cmp.Diff(cached, stored, asStored))
	}
}
