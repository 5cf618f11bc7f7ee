version: 1
workspace: {id: acme, name: Acme Outfitters, timezone: America/New_York, currency: USD}

connectors:
  mail: {type: smtp, url: "MAIL_URL", from: support@acme.example, backoff: 1ms}
  shop:
    type: http
    url: "SHOP_URL"
    backoff: 1ms
    headers:
      Authorization: {env: SHOP_AUTHORIZATION}
  bank: {type: http, url: "SHOP_URL/bank", backoff: 1ms, deduplicates: 24h}

actions:
  messaging.send: {connector: mail, operation: send}
  orders.get: {connector: shop, operation: "GET /orders/{order_id}", risk: read}
  notes.create:
    connector: shop
    operation: POST /notes
    risk: write
    creates: {kind: note, id: result.id}
    when:
      - {if: params.?public.orValue(false), floor: [publish]}
  notes.delete: {connector: shop, operation: "DELETE /notes/{id}", risk: destructive, changes: {kind: note, id: params.id}}
  payments.refund:
    connector: shop
    operation: POST /refunds
    risk: spend
    floor: [money]
    summary: '"Refund order " + params.order_id'
    cost: {amount: params.amount, unit: minor, currency: params.currency}
    schema:
      type: object
      required: [order_id, amount]
      properties:
        order_id: {type: string}
        amount: {type: integer}
        currency: {type: string, default: USD}
  ledger.post: {connector: bank, operation: POST /entries, risk: write}
  addresses.verify: {connector: shop, operation: POST /address-checks, risk: spend, cost: {amount: params.price, unit: major}}
  roles.grant: {connector: shop, operation: POST /roles, risk: admin}
  apps.install: {connector: shop, operation: POST /apps, risk: admin, floor: [integration]}
  contracts.sign: {connector: shop, operation: POST /signatures, risk: write, floor: [commitment]}
  partner.note: {connector: shop, operation: POST /partner, risk: write, floor: [other_workspace]}

boundaries:
  inside: [acme.example]

agents:
  support:
    scopes: [messaging.send, orders.*, notes.*, payments.refund, tasks.create, scopes.request]
    destinations: [customer.example]
    delegators: ["role:member"]
    risks: {external_send: permit}
    budget: {cap: 500, per: month}
  trusted:
    scopes: ["*"]
    destinations: ["*"]
    delegators: ["role:member"]
    risks: {external_send: permit, spend: permit, destructive: permit, admin: permit}
  buyer:
    scopes: [addresses.verify, orders.get, notes.create]
    delegators: ["role:member"]
    risks: {spend: permit}
    budget: {cap: 100, per: month}
  helper:
    within: buyer
    delegators: ["role:member"]
    scopes: [addresses.verify, orders.get]

rules:
  - {name: big_refunds, actions: [payments.refund], if: params.amount > 100000, then: deny}

approvals:
  expire_after: 7d
