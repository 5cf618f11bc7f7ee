package workspace_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/workspace"
)

func TestASensitivePathIsCheckedAgainstTheSchema(t *testing.T) {
	const file = `version: 1
workspace: {id: acme}
connectors: {shop: {type: http, url: "https://shop.example"}}
actions:
  pay:
    connector: shop
    operation: POST /pay
    risk: write
    sensitive: [%q]
    schema:
      type: object
      $defs: {nest: {type: array, items: {$ref: "#/$defs/nest"}}}
      properties:
        payment: {type: object, properties: {card: {type: string}}}
        payees: {type: array, items: {type: object, properties: {iban: {type: string}}}}
        either: {anyOf: [{type: string}, {type: object, properties: {pin: {type: string}}}]}
        tax.id: {type: string}
        free: {type: object}
        nest: {$ref: "#/$defs/nest"}
`
	for path, refusal := range map[string]string{
		"payment.card": "", "payees.iban": "", "payees[].iban": "", "payees.0.iban": "", "payees.*.iban": "", "tax.id": "",
		"either.pin": "", "free.any.thing": "", "payment.*": "", "nest.x": "",
		"payment.crad": `"card"`, "paymnet.card": `"payment"`, "payees.ibna": `"iban"`, "payees[].ibna": `"iban"`,
		"payment.card.number": "neither an object nor a list", "payment..card": "one dot",
		"params.payment.card": `write "payment.card"`, "/payment/card": `write "payment.card"`,
	} {
		source := workspace.Source{Name: "f", Data: fmt.Appendf(nil, file, path)}
		if _, err := workspace.Load(source); (err != nil) != (refusal != "") || !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("%s: got %v, want %q", path, err, refusal)
		}
		if _, err := workspace.LoadAsIs(source); err != nil {
			t.Errorf("%s no longer loads as a stored file: %v", path, err)
		}
	}
}
