package paging_test

import (
	"slices"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/paging"
)

func FuzzACursorIsRefusedOrLeadsThroughTheRest(f *testing.F) {
	for _, cursor := range []string{"", "3", "-1", "+2", "9223372036854775807", "x"} {
		f.Add(cursor, 2)
	}
	all := []int{0, 1, 2, 3, 4, 5, 6}
	f.Fuzz(func(t *testing.T, cursor string, limit int) {
		var seen []int
		for next := &cursor; next != nil && len(seen) <= len(all); {
			page, err := paging.Of(all, paging.Query{Limit: limit, Cursor: *next})
			if err != nil && (seen != nil || !fault.Is(err, fault.Invalid)) {
				t.Fatalf("cursor %q: %v", *next, err)
			}
			seen, next = append(seen, page.Items...), page.Next
		}
		if len(seen) > len(all) || !slices.Equal(seen, all[len(all)-len(seen):]) {
			t.Errorf("got %v", seen)
		}
	})
}
