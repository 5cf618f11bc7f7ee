package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/strictyaml"
)

// request builds the one object from which the http connector fills a path, and then a query or a JSON body.
type request struct {
	*api
	method string
	sent   map[string]string
	inPath []string
	notes  []string
	// definitions becomes $defs, and names gives each $ref its key there.
	definitions *node
	names       map[string]string
	// inlined counts the schemas that were copied into the body's top level.
	inlined int
}

var placeholder = regexp.MustCompile(`\{([^{}]+)\}`)

func (r *request) hasBody() bool { return r.method != "GET" && r.method != "DELETE" }

func (r *request) schema(path string, parameters []*node, body *node) (*node, error) {
	for _, match := range placeholder.FindAllStringSubmatch(path, -1) {
		r.inPath = append(r.inPath, match[1])
	}
	root, err := r.body(body)
	if err != nil {
		return nil, err
	}
	for _, name := range r.inPath {
		offerParameter(root, name, mapping(pair("type", text("string"))), true)
	}
	// The operation's own parameters come first, and override the path's.
	done := map[[2]string]bool{}
	for _, p := range parameters {
		if p, err = r.resolve(p); err != nil {
			return nil, err
		}
		if key := [2]string{textOf(p.Get("in")), textOf(p.Get("name"))}; !done[key] {
			done[key] = true
			if err := r.parameter(root, p); err != nil {
				return nil, err
			}
		}
	}
	if len(r.definitions.Fields) > 0 {
		put(root, "$defs", r.definitions)
	}
	return root, nil
}

func offerParameter(root *node, name string, schema *node, required bool) {
	put(member(root, "properties", strictyaml.Mapping), name, schema)
	if required && !holds(root.Get("required"), name) {
		names := member(root, "required", strictyaml.List)
		names.Items = append(names.Items, text(name))
	}
}

// leaveOut notes what cannot be sent, or refuses the operation if it cannot do without.
func (r *request) leaveOut(required bool, what, why string) error {
	if required {
		return fmt.Errorf("it needs %s, and %s", what, why)
	}
	r.notes = append(r.notes, "Left out: "+what+", because "+why+".")
	return nil
}

func (r *request) parameter(root, p *node) error {
	name, in := textOf(p.Get("name")), textOf(p.Get("in"))
	required := in == "path" || isTrue(p.Get("required"))
	header := textproto.CanonicalMIMEHeaderKey(name)
	_, sent := r.sent[header]
	if in == "path" && !slices.Contains(r.inPath, name) ||
		in == "header" && (sent || slices.Contains([]string{"Accept", "Authorization", "Content-Type", "Idempotency-Key"}, header)) {
		return nil
	}
	if why := r.unsendable(p); why != "" {
		return r.leaveOut(required, "the "+in+" parameter "+quote(name), why)
	}
	schema, err := r.convert(cmp.Or(p.Get("schema"), mapping()))
	if err != nil {
		return err
	}
	if description := textOf(p.Get("description")); description != "" && is(schema, strictyaml.Mapping) {
		put(schema, "description", text(description))
	}
	offerParameter(root, name, schema, required)
	return nil
}

func (r *request) unsendable(p *node) string {
	in, style := textOf(p.Get("in")), textOf(p.Get("style"))
	schema, _ := r.resolve(p.Get("schema"))
	items, _ := r.resolve(schema.Get("items"))
	isList := holds(schema.Get("type"), "array")
	repeats := isTrue(p.Get("explode")) || p.Get("explode") == nil && cmp.Or(style, "form") == "form"
	switch {
	case in != "path" && in != "query":
		return "the connector sends only the headers that its settings name"
	case in == "query" && r.hasBody():
		return "the connector puts a " + r.method + "'s parameters in the body"
	case in == "query" && slices.Contains(r.inPath, textOf(p.Get("name"))):
		return "a path parameter has that name"
	case p.Get("content") != nil, style == "deepObject", holds(schema.Get("type"), "object"), holds(items.Get("type"), "object"),
		in == "path" && (isList || cmp.Or(style, "simple") != "simple"), isList && !repeats:
		return "the connector writes only plain values, and a list by repeating its name in the query"
	}
	return ""
}

// body returns the schema of the JSON body, or else one that allows nothing but the parameters that are added to it.
func (r *request) body(body *node) (*node, error) {
	none := mapping(pair("type", text("object")), pair("additionalProperties", literal("false")))
	body, err := r.resolve(body)
	if body == nil {
		return none, err
	}
	if !r.hasBody() {
		return none, r.leaveOut(isTrue(body.Get("required")), "a body", "the connector sends none with a "+r.method)
	}
	for _, media := range fieldsOf(body.Get("content")) {
		kind, _, _ := strings.Cut(strings.ToLower(media.Key.Text), ";")
		if !slices.Contains([]string{"application/json", "application/*", "*/*"}, strings.TrimSpace(kind)) {
			continue
		}
		root, err := r.inline(cmp.Or(media.Value.Get("schema"), mapping()), 0)
		if err != nil {
			return nil, err
		}
		if !mayBeObject(root) {
			return nil, errors.New("its body is not a JSON object, and the connector sends only those")
		}
		drop(root, "type")
		root.Fields = slices.Insert(root.Fields, 0, pair("type", text("object")))
		return root, nil
	}
	return nil, fmt.Errorf("its body is %s, and the connector sends only application/json", cmp.Or(strings.Join(keysOf(body.Get("content")), " or "), "not described"))
}

func mayBeObject(s *node) bool {
	if !is(s, strictyaml.Mapping) || s.Get("type") != nil && !holds(s.Get("type"), "object") {
		return false
	}
	branches := slices.Concat(itemsOf(s.Get("oneOf")), itemsOf(s.Get("anyOf")))
	return (len(branches) == 0 || slices.ContainsFunc(branches, mayBeObject)) &&
		!slices.ContainsFunc(itemsOf(s.Get("allOf")), func(part *node) bool { return !mayBeObject(part) })
}
