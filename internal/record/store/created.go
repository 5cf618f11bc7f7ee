package store

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// One action makes its agent the owner of [action.MaxRecords] records, with ids of this length. It gains no others, which is the safe side.
const maxCreatedIDBytes = 1 << 10

// recordsMadeBy returns the records that an action has made, as far as its parameters and its result name them.
func (r *Reader) recordsMadeBy(a *Action, current Policy, result jsontext.Value) ([]action.Record, error) {
	type made struct {
		version            int
		name               string
		parameters, result jsontext.Value
		facts              action.Facts
	}
	m := made{current.Version, a.Name, a.Content.Parameters, result, a.Content.Facts}
	return Prepare(r, len(m.parameters)+len(result), m, func(*Reader) ([]action.Record, error) {
		if len(result) > action.MaxEvaluatedValues {
			if values, err := action.CheckResult(result); err != nil || values > action.MaxEvaluatedValues {
				result = nil
			}
		}
		// A result that does not name its record gains no ownership.
		records, _ := current.Actions[m.name].Created(m.parameters, result, m.facts)
		records = slices.DeleteFunc(records, func(record action.Record) bool { return len(record.ID) > maxCreatedIDBytes })
		return slices.Clone(records[:min(len(records), action.MaxRecords)]), nil
	})
}
