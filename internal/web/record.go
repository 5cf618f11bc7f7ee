package web

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
)

// IsLookup reports whether the gateway made this read for itself.
func (c cardView) IsLookup() bool { return c.Delegation == "" }

// RecordFields lists the looked-up record, with its objects opened one level and its lists of text a line each.
func (c cardView) RecordFields() (list []field) {
	add := func(name string, value jsontext.Value) {
		var lines []string
		if json.Unmarshal(value, &lines) == nil && len(lines) > 0 && !slices.Contains(lines, "") {
			list = append(list, field{Name: name, Text: strings.Join(lines, "\n")})
		} else {
			list = append(list, fieldOf(name, value))
		}
	}
	record := action.Members(c.Record)
	if c.IsLookup() {
		record = action.Members(c.Result)
	}
	for _, name := range slices.Sorted(maps.Keys(record)) {
		inner := action.Members(record[name])
		if len(inner) == 0 {
			add(name, record[name])
		}
		for _, part := range slices.Sorted(maps.Keys(inner)) {
			add(name+"."+part, inner[part])
		}
	}
	return list
}

// Overwrites lists the record's fields that a destructive action gives another value, each with the one that it has.
func (c cardView) Overwrites() (list []field) {
	spec := c.Frame.Policy.Actions[c.Action]
	if !slices.Contains(c.Risks, action.Destructive) || spec != nil && spec.Deletes() {
		return nil
	}
	record, parameters := action.Members(c.Record), action.Members(c.Parameters)
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		path, value := locate(record, name)
		before, after := fieldOf(path, value), fieldOf(path, parameters[name])
		// An id says which record is meant, so it is not to be matched with the id of something inside that record.
		isID := path != name && slices.ContainsFunc(c.Changes, func(r action.Record) bool { return r.ID == after.Text+after.JSON })
		// Two hidden values look alike, whether or not they are.
		hidden := c.Masked && strings.Contains(string(parameters[name]), action.Masked)
		if value != nil && !isID && (before != after || hidden) {
			after.Was = &before
			list = append(list, after)
		}
	}
	return list
}

// locate finds a field in a record, or one level down. Where several objects have it, it does not guess.
func locate(record map[string]jsontext.Value, name string) (path string, value jsontext.Value) {
	if own, has := record[name]; has {
		return name, own
	}
	for outer, object := range record {
		if inner, has := action.Members(object)[name]; has && value != nil {
			return "", nil
		} else if has {
			path, value = outer+"."+name, inner
		}
	}
	return path, value
}
