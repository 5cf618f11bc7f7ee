# Check this file with `countersign check countersign.yaml`, and test it with `countersign test .`.
version: 1

workspace:
  id: default
  name: My workspace
  timezone: UTC
  currency: USD

# The services that Countersign calls for agents. It holds their credentials, and agents never see them.
connectors:
  shop:
    type: http
    url: http://127.0.0.1:9000
    # headers:
    #   Authorization: {env: SHOP_AUTHORIZATION}

# What agents can ask for.
actions:
  orders.get:
    description: Look up one order.
    connector: shop
    operation: GET /orders/{order_id}
    risk: read
    schema:
      type: object
      required: [order_id]
      additionalProperties: false
      properties:
        order_id: {type: string}

  payments.refund:
    description: Refund some or all of an order. The amount is in cents.
    summary: '"Refund order " + params.order_id'
    connector: shop
    operation: POST /refunds
    risk: spend
    floor: [money] # A person approves every refund, whatever the rules below say.
    cost: {amount: params.amount, unit: minor}
    schema:
      type: object
      required: [order_id, amount]
      additionalProperties: false
      properties:
        order_id: {type: string}
        amount: {type: integer, minimum: 1}

# Who may ask for what. Anything outside an agent's scopes is denied.
agents:
  support:
    scopes: [orders.get, payments.refund, tasks.create]
    budget: {cap: 2000, per: month}

rules:
  - name: big_refunds
    actions: [payments.refund]
    if: params.amount > 50000 # $500.00
    then: deny
