package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	schemas "github.com/countersign-gate/countersign/internal/config/schema"
)

const maxParameterName = 64

var (
	// unusable matches what makes model APIs refuse a parameter's name, and MCP clients drop its tool.
	unusable    = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
	comparisons = strings.NewReplacer("<=", "_lte", ">=", "_gte", "<", "_lt", ">", "_gt", "!=", "_ne")
)

func usable(name string) bool {
	return name != "" && len(name) <= maxParameterName && !unusable.MatchString(name)
}

// parameterNames holds the names that one action's parameters have taken.
type parameterNames map[string]bool

// keep takes a parameter's own name, if it is usable and free.
func (taken parameterNames) keep(name string) bool {
	free := usable(name) && !taken[name]
	taken[name] = true
	return free
}

// generate takes a name for a parameter that cannot keep its own: page_size for page[size], or body_id for a second id.
func (taken parameterNames) generate(in, original string) string {
	const tagLength = 6
	plain := cmp.Or(strings.Trim(unusable.ReplaceAllString(comparisons.Replace(original), "_"), "_"), "parameter")
	name := plain
	if taken[name] && in != "" {
		name = in + "_" + plain
	}
	for tag := hash(original); taken[name] || !usable(name); tag = hash(tag) {
		name = plain[:min(len(plain), maxParameterName-tagLength-1)] + "_" + tag[:tagLength]
	}
	taken[name] = true
	return name
}

// memberNames lists the members that an object's schema names.
func memberNames(schema *node) (names []string) {
	for _, s := range schemas.TopLevel(schema) {
		names = append(names, keysOf(s.Get("properties"))...)
		for _, name := range s.Get("required").Elements() {
			names = append(names, name.Text)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// renameArguments renames the properties whose names model APIs refuse, and has the connector map them back.
func (o *candidate) renameArguments() {
	taken, names, send := parameterNames{}, map[string]string{}, mapping()
	for _, name := range slices.DeleteFunc(memberNames(o.schema), taken.keep) {
		names[name] = taken.generate("", name)
		put(send, names[name], mapping(pair("name", text(name))))
	}
	if o.send = nil; len(names) == 0 {
		return
	}
	if renamed, exact := schemas.RenameProperties(o.schema, names); exact {
		o.schema, o.send = renamed, send
	} else {
		o.warnings = append(o.warnings, "some MCP clients refuse its parameters' names, which its schema does not let import change")
	}
}
