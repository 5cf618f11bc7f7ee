package api_test

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// description holds real replies to the server's OpenAPI document.
type description struct {
	*World
	routes  []string
	schemas *jsonschema.Compiler
}

func newDescription(w *World) description {
	type document struct {
		Paths map[string]map[string]struct{} `json:"paths"`
	}
	d, served := description{World: w, schemas: jsonschema.NewCompiler()}, w.Client("").Get("/openapi.json").Want(200, `"openapi":"3.1`)
	for path, methods := range As[document](served).Paths {
		for method := range methods {
			d.routes = append(d.routes, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(d.routes)
	whole, err := jsonschema.UnmarshalJSON(strings.NewReader(served.Body))
	Must(w.T, err)
	Must(w.T, d.schemas.AddResource("urn:api", whole))
	return d
}

func (d description) check(route string, reply Reply) {
	d.T.Helper()
	mediaType, status := reply.Header.Get("Content-Type"), strconv.Itoa(reply.Status)
	if !strings.HasSuffix(mediaType, "json") {
		return
	}
	if reply.Status >= 400 {
		status = "default"
	}
	method, path, _ := strings.Cut(route, " ")
	pointer := func(key string) string { return url.PathEscape(strings.ReplaceAll(key, "/", "~1")) }
	schema, err := d.schemas.Compile(fmt.Sprintf("urn:api#/paths/%s/%s/responses/%s/content/%s/schema", pointer(path), strings.ToLower(method), status, pointer(mediaType)))
	Must(d.T, err)
	body, err := jsonschema.UnmarshalJSON(strings.NewReader(reply.Body))
	Must(d.T, err)
	if err := schema.Validate(body); err != nil {
		d.T.Fatalf("%s is not as described: %v\n%s", route, err, reply.Body)
	}
}
