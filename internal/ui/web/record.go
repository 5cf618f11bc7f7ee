package web

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/safetext"
)

// mostNameBytes clips the name of an object, which is repeated before each of its members.
const mostNameBytes = 100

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
			add(safetext.Clip(name, mostNameBytes)+"."+part, inner[part])
		}
	}
	return folded(list)
}

// Overwrites lists the record's fields that a destructive action gives another value, each with the one that it has.
func (c cardView) Overwrites() (list []field) {
	spec := c.Frame.Policy.Actions[c.Action]
	if !slices.Contains(c.Risks, action.Destructive) || spec != nil && spec.Deletes() {
		return nil
	}
	record, parameters := action.Members(c.Record), action.Members(c.Parameters)
	places, ids := placesIn(record), map[string]bool{}
	for _, changed := range c.Changes {
		ids[changed.ID] = true
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		path, value := places[name].path, places[name].value
		before, after := fieldOf(path, value), fieldOf(path, parameters[name])
		// An id says which record is meant, so it is not to be matched with the id of something inside that record.
		isID := path != name && ids[after.Text+after.JSON]
		// Two hidden values look alike, whether or not they are.
		hidden := c.Masked && strings.Contains(string(parameters[name]), action.Masked)
		if value != nil && !isID && (before != after || hidden) {
			after.Was = &before
			list = append(list, after)
		}
	}
	if list = folded(list); len(list) > mostFields {
		list[mostFields].Was = &field{Text: "Each line says what it was."}
	}
	return list
}

type place struct {
	path  string
	value jsontext.Value
}

// placesIn finds each field of a record, and those one level down. Where several objects have one, it does not guess.
func placesIn(record map[string]jsontext.Value) map[string]place {
	places := map[string]place{}
	for outer, object := range record {
		for name, value := range action.Members(object) {
			if _, twice := places[name]; twice {
				places[name] = place{}
			} else {
				places[name] = place{safetext.Clip(outer, mostNameBytes) + "." + name, value}
			}
		}
	}
	for name, value := range record {
		places[name] = place{name, value}
	}
	return places
}
