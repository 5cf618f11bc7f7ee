version: 1
workspace: {id: acme}
connectors:
  shop: {type: http, url: "$SHOP"}
actions:
  orders.get: {connector: shop, operation: "GET /orders/{id}", risk: read}
  orders.hang: {connector: shop, operation: GET /hang, risk: read}
  orders.crash: {connector: shop, operation: POST /crash, risk: write}
  messages.send: {connector: shop, operation: POST /messages, risk: external_send, to: params.to}
  payments.refund:
    connector: shop
    operation: POST /refunds
    risk: spend
    floor: [money]
    cost: {amount: params.amount, unit: minor}
    summary: '"Refund " + params.order'
boundaries: {inside: [acme.example]}
agents:
  support:
    scopes: ["*"]
    destinations: [customer.example]
    budget: {cap: 500, per: month}
  reader: {scopes: [orders.get]}
