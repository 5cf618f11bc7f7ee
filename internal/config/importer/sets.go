package importer

import (
	_ "embed" // For the action sets.
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

var (
	//go:embed sets/filesystem.yaml
	filesystemSet string
	//go:embed sets/github.yaml
	githubSet string
)

// findSet returns the set for the name that a server gives itself, or nil. A set has a `title`, and classifies the
// server's `tools`. An entry there has an action's `name`, its facts as the workspace file writes them, perhaps `why`,
// and in `knows` the parameters that were reviewed.
func findSet(server string) (*node, error) {
	var r strictyaml.Reader
	for _, set := range slices.Concat(r.Parse("filesystem.yaml", filesystemSet), r.Parse("github.yaml", githubSet)) {
		if textOf(set.Get("server")) == server {
			return typedCopy(set), r.Err()
		}
	}
	return nil, r.Err()
}

// classify applies a set's entry, or says why it does not fit the live tool.
func (o *candidate) classify(entry, schema *node, readOnly bool) error {
	switch reads := hasWord(entry.Get("risk"), "read"); {
	case reads && !readOnly:
		return errors.New("it is not marked read-only")
	case !reads && !hasWord(entry.Get("risk"), "destructive"):
		if err := checkKnownParameters(entry, schema); err != nil {
			return err
		}
	}
	o.facts, o.why = mapping(), textOf(entry.Get("why"))
	for _, key := range parts[riskPart] {
		if value := entry.Get(key); value != nil {
			put(o.facts, key, value)
		}
	}
	chargeFor(o.budget, schema)
	// Defaults stay, so that the value that a condition tests is the value that is sent.
	o.schema, o.notes = normalise(schema, true)
	if o.renameArguments(); o.check(workspace.MCP) == nil {
		return nil
	}
	o.schema, o.notes = normalise(schema, false)
	o.renameArguments()
	return o.check(workspace.MCP)
}

// checkKnownParameters refuses a schema that may take a parameter that the entry does not know, since that may do anything.
func checkKnownParameters(entry, schema *node) error {
	for _, key := range strings.Fields("$ref allOf anyOf oneOf if patternProperties dependentSchemas dependencies") {
		if schema.Get(key) != nil {
			return fmt.Errorf("its schema now uses %s", key)
		}
	}
	if !is(schema.Get("properties"), strictyaml.Mapping) {
		return errors.New("its schema names no parameters")
	}
	for _, name := range keysOf(schema.Get("properties")) {
		if !hasWord(entry.Get("knows"), name) {
			return fmt.Errorf("it has the new parameter %s", quote(name))
		}
	}
	return nil
}
