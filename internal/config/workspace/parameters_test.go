package workspace_test

import (
	"fmt"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestANarrowedBuiltInIsListedAsOneSchema(t *testing.T) {
	a := mustLoad(t, base+`connectors: {stripe: {type: stripe, key: {env: STRIPE_KEY}}}
actions: {a: {connector: stripe, operation: refund,
  schema: {properties: {amount: {minimum: 50, maximum: 5000, description: At most $50.}, currency: {enum: [usd], default: usd}}}}}`).Actions["a"]
	Equal(t, "schema", string(a.Tool.JSON), `{"additionalProperties":false,"properties":{`+
		`"amount":{"description":"At most $50.\nIn the currency's smallest unit as Stripe counts it, such as cents.","maximum":5000,"minimum":50,"type":"integer"},`+
		`"currency":{"default":"usd","description":"The payment's currency, such as usd.","enum":["usd"],"pattern":"^[A-Za-z]{3}$","type":"string"},`+
		`"payment":{"description":"The id of a payment intent or a charge.","pattern":"^(pi|ch|py)_\\w+$","type":"string"}},`+
		`"required":["payment","amount"],"type":"object"}`)
}

func TestASchemaThatIsListedInOutlineIsWarnedOf(t *testing.T) {
	Contains(t, fmt.Sprint(mustLoad(t, base+post(`risk: write, schema: {anyOf: [{required: [a]}, {$ref: "#"}]}`)).Warnings), "MCP clients get only", "circle")
	Equal(t, "warnings about another", len(mustLoad(t, base+post(`risk: write, schema: {anyOf: [{required: [a]}, {}]}`)).Warnings), 0)
}
