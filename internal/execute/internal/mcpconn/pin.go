package mcpconn

import (
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// object is a decoded schema. Its members can be any JSON.
type object = map[string]any

// Matches reports whether a pinned schema still describes a tool: it has the tool's parameters, and is at least as
// strict. What only the pin demands is taken for the operator's own. A pin that says only "an object" pins nothing.
func Matches(pinned, live jsontext.Value) bool {
	var ours, theirs object
	if json.Unmarshal(pinned, &ours) != nil {
		return false
	}
	if delete(ours, "type"); len(ours) == 0 {
		return true
	}
	if json.Unmarshal(live, &theirs, lenient) != nil || theirs == nil {
		return false
	}
	delete(theirs, "type")
	// A tool that lists no parameters has none, whereas an object inside one is free-form.
	if theirs["properties"] == nil && ours["properties"] != nil && !isOpen(theirs["additionalProperties"]) {
		theirs["properties"] = object{}
	}
	return narrows(ours, theirs)
}

func isOpen(additional any) bool { return additional != nil && additional != false }

func narrows(pinned, live any) bool {
	ours, _ := pinned.(object)
	theirs, isObject := live.(object)
	if pinned == false || !isObject {
		return pinned == false || live == true || reflect.DeepEqual(pinned, live)
	}
	for keyword, demand := range theirs {
		if !meets(ours, keyword, demand) {
			return false
		}
	}
	return true
}

// meets reports whether a schema keeps to one keyword of the live one.
func meets(ours object, keyword string, demand any) bool {
	own := ours[keyword]
	switch keyword {
	case "properties":
		return sameParameters(ours, demand)
	case "$defs", "definitions", "patternProperties", "dependentSchemas":
		mine, _ := own.(object)
		theirs, _ := demand.(object)
		for name, schema := range theirs {
			if mine[name] != nil && !narrows(mine[name], schema) {
				return false
			}
		}
		return true
	case "items", "prefixItems", "additionalItems", "additionalProperties", "unevaluatedItems", "unevaluatedProperties",
		"propertyNames", "contains", "then", "else":
		return slices.EqualFunc(listOf(own), listOf(demand), narrows)
	case "not", "if":
		return narrows(own, demand) && narrows(demand, own)
	case "anyOf", "oneOf":
		return own != nil && eachHas(listOf(own), listOf(demand), narrows)
	case "allOf":
		return eachHas(listOf(demand), listOf(own), func(theirs, mine any) bool { return narrows(mine, theirs) })
	case "required":
		return demand == nil || eachHas(listOf(demand), listOf(own), reflect.DeepEqual)
	case "type":
		return eachHas(listOf(own), listOf(demand), func(mine, theirs any) bool {
			return reflect.DeepEqual(mine, theirs) || mine == "integer" && theirs == "number"
		})
	case "enum":
		if only, fixed := ours["const"]; fixed {
			own = []any{only}
		}
		return own != nil && eachHas(listOf(own), listOf(demand), reflect.DeepEqual)
	case "minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "minContains":
		return atMost(demand, own)
	case "maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "maxContains":
		return atMost(own, demand)
	case "uniqueItems":
		return own == true || demand == false
	case "pattern":
		// A pattern that is not RE2 is pinned under another name.
		return reflect.DeepEqual(own, demand) || reflect.DeepEqual(ours["x-pattern"], demand)
	case "$ref", "const", "multipleOf", "dependentRequired":
		return reflect.DeepEqual(own, demand)
	default: // an annotation
		return true
	}
}

// sameParameters lets a pin leave a parameter out only where it also keeps agents from sending it.
func sameParameters(ours object, live any) bool {
	mine, _ := ours["properties"].(object)
	theirs, _ := live.(object)
	for name, schema := range mine {
		if schema != false && (theirs[name] == nil || !narrows(schema, theirs[name])) {
			return false
		}
	}
	for name := range theirs {
		if mine[name] == nil && ours["additionalProperties"] != false {
			return false
		}
	}
	return true
}

func listOf(value any) []any {
	if list, ok := value.([]any); ok {
		return list
	}
	return []any{value}
}

func eachHas(these, among []any, match func(this, other any) bool) bool {
	return !slices.ContainsFunc(these, func(this any) bool {
		return !slices.ContainsFunc(among, func(other any) bool { return match(this, other) })
	})
}

func atMost(low, high any) bool {
	a, isNumber := low.(float64)
	b, alsoNumber := high.(float64)
	return isNumber && alsoNumber && a <= b || reflect.DeepEqual(low, high)
}
