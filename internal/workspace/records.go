package workspace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
)

func (r *records) evaluate(connector string, v *Variables) ([]action.Record, error) {
	ids, err := r.ids(v)
	if err != nil {
		return nil, r.id.failed("the id of the "+r.kind, err)
	}
	all := make([]action.Record, len(ids))
	for i, id := range ids {
		all[i] = action.Record{Connector: connector, Kind: r.kind, ID: id}
	}
	return all, nil
}

func (r *records) ids(v *Variables) ([]string, error) {
	if err := r.id.checkExact(v); err != nil {
		return nil, err
	}
	// 7.0 is the number 7 here, but a service that is sent 7.0 may take it for another record. Such numbers become
	// errors, so that the expression fails if it uses one and not if it passes by one, such as an item's price.
	plain := &Variables{Params: v.Params.forIDs(), Lookup: v.Lookup.forIDs(), result: v.result.forIDs()}
	value, err := r.id.json(plain)
	if err != nil {
		return nil, err
	}
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	ids := make([]string, len(list))
	for i, item := range list {
		ids[i], _ = item.(string)
		if written, ok := item.(number); ok && !isRespelt(written) {
			ids[i] = string(written)
		}
		if ids[i] == "" {
			return nil, errors.New("an id must be a whole number, or text that is not empty")
		}
	}
	return ids, nil
}

func (d *Document) forIDs() *Document {
	if d == nil || !anyLeaf(d.written, nil, isRespelt) {
		return d
	}
	masked := &Document{converted: maskRespelt(d.written, d.converted)}
	masked.value = types.DefaultTypeAdapter.NativeToValue(masked.converted)
	return masked
}

func maskRespelt(written, converted any) any {
	switch converted := converted.(type) {
	case []any:
		items, _ := written.([]any)
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = maskRespelt(item, converted[i])
		}
		return list
	case map[string]any:
		members, _ := written.(map[string]any)
		object := make(map[string]any, len(members))
		for key, member := range members {
			object[key] = maskRespelt(member, converted[key])
		}
		return object
	}
	if isRespelt(written) {
		return types.NewErr("%s has a point or an exponent, and an id must be written in digits alone", written)
	}
	return converted
}

func isRespelt(leaf any) bool {
	written, ok := leaf.(number)
	return ok && (strings.ContainsAny(string(written), ".eE") || written == "-0")
}

// Created returns the records that a successful action made. An action that ran as destructive gains none.
func (a *Action) Created(parameters, result jsontext.Value, facts action.Facts) ([]action.Record, error) {
	if facts.Has(action.Destructive) || !slices.ContainsFunc(a.effects, func(e effect) bool { return e.creates != nil }) {
		return nil, nil
	}
	object, err := decodeObject(parameters)
	if err != nil {
		return nil, fmt.Errorf("the parameters cannot be read: %w", err)
	}
	v := &Variables{Params: newDocument(object, a.schema)}
	if len(result) > 0 {
		if v.result, err = NewDocument(result); err != nil {
			return nil, fmt.Errorf("the result cannot be read: %w", err)
		}
	}
	var all []action.Record
	for _, e := range a.effects {
		holds := e.creates != nil
		if holds && e.condition != nil {
			if holds, err = e.condition.Holds(v); err != nil {
				return nil, e.condition.failed("a condition", err)
			}
		}
		if holds {
			made, err := e.creates.evaluate(a.Connector, v)
			if err != nil {
				return nil, err
			}
			all = append(all, made...)
		}
	}
	return all, nil
}
