package importer_test

import (
	"testing"

	"github.com/countersign-gate/countersign/internal/importer"
	"github.com/countersign-gate/countersign/internal/workspace"
)

func (f folder) openAPI(document string) (*importer.Result, error) {
	return must(importer.Open("w", "shop", f.sources())).OpenAPI(workspace.Source{Name: "api", Data: []byte(document)}, importer.Connection{})
}

const shop = `
openapi: 3.0.3
servers: [{url: "https://{host}/v1", variables: {host: {default: shop.example}}}]
security: [{inQuery: []}, {key: []}]
paths:
  /orders/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getOrder
      parameters:
        - {name: limit, in: query, schema: {type: integer, default: 10, minimum: 0, exclusiveMinimum: true}}
        - {name: tags, in: query, explode: false, schema: {type: array}}
        - {name: X-Api-Key, in: header, required: true}
    patch:
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
    put:
      requestBody: {content: {application/json: {schema: {required: [id]}}}}
    head: {}
  /orders/{id}/pay:
    post:
      operationId: pay
      requestBody:
        content:
          application/json; charset=utf-8:
            schema:
              oneOf:
                - {required: [card], additionalProperties: false, properties: {card: {type: string}}}
                - {required: [iban], additionalProperties: false, properties: {iban: {type: string}}}
  /form: {post: {requestBody: {content: {multipart/form-data: {}}}}}
  /list: {post: {requestBody: {content: {application/json: {schema: {type: array}}}}}}
  /query: {post: {parameters: [{name: q, in: query, required: true}]}}
  /remote: {get: {parameters: [{$ref: "other.yaml#/p"}]}}
  /circle: {post: {requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Circle"}}}}}}
  /legacy: {get: {security: [{inQuery: []}]}}
  /away: {get: {servers: [{url: "https://other.example"}]}}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-API-Key}
    inQuery: {type: apiKey, in: query, name: k}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: integer, maximum: 9007199254740993}}
  schemas:
    Circle: {allOf: [{$ref: "#/components/schemas/Circle"}]}
    Order:
      allOf:
        - {required: [id, note], properties: {id: {type: string, readOnly: true}, note: {type: string, nullable: true, example: 0123}}}
        - properties: {paid: {type: boolean, default: false}, parent: {$ref: "#/components/schemas/Order"}}
`

func TestOpenAPI(t *testing.T) {
	f := folder{}
	r := f.keep(must(f.openAPI(shop)))
	equal(t, r.Added, "[{shop.get_order GET /orders/{id} read} {shop.patch_orders_id PATCH /orders/{id} destructive} {shop.pay POST /orders/{id}/pay destructive}]")
	contains(t, r.Skipped, `PUT /orders/{id} it needs "id" in both`, "does not send HEAD", "/form its body is multipart/form-data",
		"/list its body is not a JSON object", `/query it needs the query parameter "q"`, "/remote the $ref", "/circle its $refs go round",
		"/legacy it takes no credential", "/away it has a server")
	contains(t, f["w/shop.yaml"], `url: "https://shop.example/v1"`, "X-Api-Key: {env: SHOP_X_API_KEY}", `Left out: the query parameter "tags"`)
	actions := f.load().Actions
	accepts(t, actions["shop.get_order"], map[string]bool{
		`{"id":9007199254740993}`: true, `{"id":9007199254740994}`: false, `{}`: false, `{"id":1,"limit":0}`: false, `{"id":1,"_method":"DELETE"}`: false,
	})
	accepts(t, actions["shop.patch_orders_id"], map[string]bool{
		`{"id":1,"note":null}`: true, `{"id":1}`: false, `{"id":1,"note":"a","parent":{"note":"b","parent":{"note":"c"}}}`: true,
		`{"id":1,"note":"a","parent":{"note":"b","parent":{"note":3}}}`: false,
	})
	accepts(t, actions["shop.pay"], map[string]bool{`{"card":"c","id":"7"}`: true, `{"card":"c","iban":"i","id":"7"}`: false, `{"card":"c"}`: false})
	equal(t, must(f.openAPI(shop)).Writes, "[]")
}

func TestOpenAPI31KeepsWhatStandsBesideARef(t *testing.T) {
	f := folder{}
	f.keep(must(f.openAPI(`{"openapi": "3.1.0", "servers": [{"url": "https://shop.example"}], "components": {"schemas": {"N": {"type": ["integer", "null"]}}},
		"paths": {"/a": {"get": {"parameters": [{"name": "n", "in": "query", "schema": {"$ref": "#/components/schemas/N", "maximum": 3}}]}}}}`)))
	accepts(t, f.load().Actions["shop.get_a"], map[string]bool{`{"n":null}`: true, `{"n":4}`: false, `{"n":"a"}`: false})
}

func TestDocumentsThatCannotBeImported(t *testing.T) {
	for document, want := range map[string]string{
		`swagger: "2.0"`: "convert Swagger 2",
		``:               "not an OpenAPI",
		`{openapi: 3.1.0, servers: [{url: /v1}], paths: {/a: {get: {}}}}`:            "--url",
		`{openapi: 3.1.0, servers: [{url: "https://a.example"}], paths: {/a: null}}`: "no action to import",
	} {
		_, err := folder{}.openAPI(document)
		contains(t, err, want)
	}
}
