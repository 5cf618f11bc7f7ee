package schema

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

var (
	// unlistedKeywords have no place in a portable schema. The MCP server ignores the headers that x-mcp-header asks for, and
	// clients drop a tool that misuses it.
	unlistedKeywords = strings.Fields(`$defs definitions $id $anchor $dynamicAnchor additionalItems x-mcp-header`)
	// laterKeywords mean nothing in draft-07.
	laterKeywords = strings.Fields(`prefixItems dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties
		minContains maxContains $dynamicRef`)
	// switchKeywords are the only ones for which every client takes true or false.
	switchKeywords = strings.Fields(`additionalProperties unevaluatedProperties unevaluatedItems`)
)

// portableSchema is a schema with the same meaning in plain 2020-12. Its subschemas are objects, and each $ref names a
// definition, so that any part of it can be moved.
type portableSchema struct {
	// targets holds the definitions by their $ref.
	targets map[string]keywords
	err     error

	compiler *jsonschema.Compiler
	written  keywords
	draft    int
	refs     map[jsontext.Pointer]string
}

// convert copies the schema that is written at a pointer.
func (p *portableSchema) convert(value any, at jsontext.Pointer) keywords {
	if value == false {
		return keywords{"not": keywords{}}
	}
	from, to := asKeywords(value), keywords{}
	for _, key := range names(from) {
		member, here := from[key], at.AppendToken(key)
		tuple, isList := member.([]any)
		_, isSwitch := member.(bool)
		switch {
		case slices.Contains(unlistedKeywords, key), p.draft == 7 && slices.Contains(laterKeywords, key):
		case key == "$ref":
			to[key] = p.reference(at)
		case p.draft == 7 && from["$ref"] != nil && key != "description" && key != "title":
			// Draft-07 ignores the keywords beside a $ref.
		case key == "$dynamicRef":
			p.err = errors.New("its schema uses $dynamicRef")
		case key == "$schema" && at != "":
			if member != p.written[key] && p.compiled(at).DraftVersion != p.draft {
				p.err = errors.New("its schema mixes drafts")
			}
		case key == "dependencies":
			p.convertDependencies(asKeywords(member), here, from, to)
		case key == "items" && isList:
			to["prefixItems"] = p.convertAll(tuple, here)
			if rest := from["additionalItems"]; rest != nil {
				to["items"] = p.convert(rest, at.AppendToken("additionalItems"))
			}
		case slices.Contains(schemaMapKeywords, key):
			named := keywords{}
			for _, name := range names(asKeywords(member)) {
				named[name] = p.convert(asKeywords(member)[name], here.AppendToken(name))
			}
			to[key] = named
		case !slices.Contains(subschemaKeywords, key), isSwitch && slices.Contains(switchKeywords, key):
			to[key] = member
		case isList:
			to[key] = p.convertAll(tuple, here)
		default:
			to[key] = p.convert(member, here)
		}
	}
	return to
}

func (p *portableSchema) convertAll(list []any, at jsontext.Pointer) []any {
	converted := make([]any, len(list))
	for i, item := range list {
		converted[i] = p.convert(item, at.AppendToken(strconv.Itoa(i)))
	}
	return converted
}

// convertDependencies splits draft-07's keyword into the two that replaced it.
func (p *portableSchema) convertDependencies(dependencies keywords, at jsontext.Pointer, from, to keywords) {
	if p.draft != 7 && (from["dependentRequired"] != nil || from["dependentSchemas"] != nil) {
		p.err = errors.New("its schema mixes drafts")
	}
	for _, name := range names(dependencies) {
		key, value := "dependentRequired", dependencies[name]
		if _, isList := value.([]any); !isList {
			key, value = "dependentSchemas", p.convert(value, at.AppendToken(name))
		}
		if to[key] == nil {
			to[key] = keywords{}
		}
		asKeywords(to[key])[name] = value
	}
}

// compiled returns what the validator made of the schema at a pointer.
func (p *portableSchema) compiled(at jsontext.Pointer) *jsonschema.Schema {
	s, err := p.compiler.Compile(schemaURL + "#" + (&url.URL{Fragment: string(at)}).EscapedFragment())
	if err != nil {
		p.err = fmt.Errorf("its schema cannot be read at %s", strictyaml.Quote(string(at)))
		return &jsonschema.Schema{}
	}
	return s
}

// reference makes a definition of whatever the $ref at a pointer leads to, and returns the $ref to that.
func (p *portableSchema) reference(at jsontext.Pointer) string {
	var location string
	if target := p.compiled(at).Ref; target != nil {
		location = target.Location
	}
	fragment, inside := strings.CutPrefix(location, schemaURL+"#")
	path, err := url.PathUnescape(fragment)
	if !inside || err != nil {
		p.err = errors.New("its schema refers to another")
		return ""
	}
	target := jsontext.Pointer(path)
	if p.refs[target] == "" {
		ref := "#" + path
		if parent := target.Parent(); parent != "/$defs" && parent != "/definitions" || !usableName.MatchString(target.LastToken()) {
			ref = p.unusedReference()
		}
		p.refs[target] = ref
		p.targets[ref] = p.convert(valueAt(p.written, target), target)
		delete(p.targets[ref], "$schema")
	}
	return p.refs[target]
}

func (p *portableSchema) unusedReference() string {
	name := fmt.Sprint("part", len(p.refs)+1)
	for asKeywords(p.written["$defs"])[name] != nil {
		name += "_"
	}
	return "#/$defs/" + name
}

// attachTargets gives a root the definitions that it and the other schemas use.
func (p *portableSchema) attachTargets(root keywords, others []any) {
	used := map[string]bool{}
	var follow func(keywords)
	follow = func(s keywords) {
		if ref, ok := s["$ref"].(string); ok && !used[ref] {
			used[ref] = true
			eachSchema(p.targets[ref], follow)
		}
	}
	eachSchema(append([]any{root}, others...), follow)
	for ref := range used {
		section, name, _ := strings.Cut(strings.TrimPrefix(ref, "#/"), "/")
		if root[section] == nil {
			root[section] = keywords{}
		}
		asKeywords(root[section])[name] = p.targets[ref]
	}
}

func valueAt(value any, at jsontext.Pointer) any {
	for token := range at.Tokens() {
		list, isList := value.([]any)
		if i, err := strconv.Atoi(token); isList && err == nil && i >= 0 && i < len(list) {
			value = list[i]
		} else {
			value = asKeywords(value)[token]
		}
	}
	return value
}
