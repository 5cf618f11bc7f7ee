package decide_test

import (
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/store"
)

func TestWhenARetryCouldRepeatAnEffect(t *testing.T) {
	first := time.Date(2026, 7, 15, 14, 0, 0, 0, time.UTC)
	current := store.Policy{File: &workspace.File{Connectors: map[string]*workspace.Connector{
		"deduplicates": {Timeout: time.Minute, Deduplicates: time.Hour}, "plain": {Timeout: time.Minute},
	}}}
	for _, c := range []struct {
		name, connector string
		risk            action.Risk
		delivery        store.Delivery
		after           time.Duration
		want            bool
	}{
		{"nothing may have happened", "plain", action.Write, store.Delivery{FirstTryAt: first}, 0, false},
		{"a read", "plain", action.Read, store.Delivery{Uncertain: true, FirstTryAt: first}, 0, false},
		{"a service that keeps no keys", "plain", action.Write, store.Delivery{Uncertain: true, FirstTryAt: first}, 0, true},
		{"a try that ends in time", "deduplicates", action.Write, store.Delivery{Uncertain: true, FirstTryAt: first}, 59*time.Minute - 1, false},
		{"a try that may end too late", "deduplicates", action.Write, store.Delivery{Uncertain: true, FirstTryAt: first}, 59 * time.Minute, true},
		{"a clock that has stepped back", "deduplicates", action.Write, store.Delivery{Uncertain: true, FirstTryAt: first}, -1, true},
		{"an edit since the first try", "deduplicates", action.Write, store.Delivery{Uncertain: true}, 0, true},
		{"a connector that is gone", "gone", action.Write, store.Delivery{Uncertain: true, FirstTryAt: first}, 0, true},
	} {
		a := &store.Action{Connector: c.connector, Delivery: c.delivery, Content: store.Content{Facts: action.Facts{Risks: []action.Risk{c.risk}}}}
		if got := decide.CouldRepeat(current, a, first.Add(c.after)); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
