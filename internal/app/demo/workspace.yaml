version: 1
workspace: {id: demo, name: Acme Outfitters, currency: USD}

connectors:
  mail: {type: smtp, url: "MAIL_URL", from: support@acme.example}
  shop:
    type: http
    url: "SHOP_URL"
    backoff: 200ms
    headers:
      Authorization: {env: SHOP_AUTHORIZATION}

actions:
  messaging.send: {connector: mail, operation: send}
  orders.get:
    description: Look up one order.
    summary: '"Look up order " + params.order_id'
    connector: shop
    operation: GET /orders/{order_id}
    risk: read
  payments.refund:
    description: Refund some or all of an order. The amount is in cents.
    summary: '"Refund order " + params.order_id'
    connector: shop
    operation: POST /refunds
    risk: spend
    floor: [money]
    cost: {amount: params.amount, unit: minor}
    lookup:
      action: orders.get
      with: {order_id: params.order_id}
      show: [customer, items, paid, refunded, status]
    schema:
      type: object
      required: [order_id, amount]
      additionalProperties: false
      properties:
        order_id: {type: string}
        amount: {type: integer, minimum: 1}
        reason: {type: string}
  orders.change_address:
    description: Change where an order is sent.
    summary: '"Change the address of order " + params.order_id'
    connector: shop
    operation: PUT /orders/{order_id}
    risk: destructive
    changes: {kind: order, id: params.order_id}
    lookup:
      action: orders.get
      with: {order_id: params.order_id}
      show: [address, customer, items, status]
  notes.create:
    description: Add an internal note to an order.
    summary: '"Note: " + params.text'
    connector: shop
    operation: POST /notes
    risk: write
  parcels.book:
    description: Book a parcel with a carrier.
    summary: '"Book a parcel with " + params.carrier'
    connector: shop
    operation: POST /carriers/{carrier}
    risk: write
  roles.grant:
    description: Give someone a role in the shop.
    summary: '"Make " + params.person + " a " + params.role'
    connector: shop
    operation: POST /roles
    risk: admin
  apps.install:
    description: Connect an app to the shop.
    summary: '"Connect " + params.app'
    connector: shop
    operation: POST /apps
    risk: admin
    floor: [integration]
    sensitive: [license_key]
  contracts.sign:
    description: Sign a supplier's contract.
    summary: '"Sign the contract with " + params.supplier'
    connector: shop
    operation: POST /signatures
    risk: write
    floor: [commitment]
  posts.publish:
    description: Publish a post on the shop's blog.
    summary: '"Publish “" + params.title + "”"'
    connector: shop
    operation: POST /posts
    risk: write
    floor: [publish]
  partner.reserve_stock:
    description: Reserve stock in a partner's own system.
    summary: '"Reserve stock at " + params.partner'
    connector: shop
    operation: POST /partner/reservations
    risk: write
    floor: [other_workspace]

boundaries:
  inside: [acme.example]
  keep_inside:
    card_number: '\b\d{4}[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}\b'

agents:
  support:
    delegators: ["role:member"]
    scopes: [messaging.send, orders.*, payments.refund, notes.create, parcels.book, tasks.create]
    destinations: [customer.example]
    risks: {external_send: permit, spend: permit, destructive: permit}
    budget: {cap: 1000, per: month}
  operations:
    scopes: [roles.grant, apps.install, contracts.sign, posts.publish, partner.reserve_stock, orders.get]
    risks: {admin: permit}
  trainee:
    scopes: [orders.get, notes.create, tasks.create]

rules:
  - name: big_refunds
    actions: [payments.refund]
    if: params.amount > 50000
    then: deny
  - name: more_than_was_paid
    actions: [payments.refund]
    if: params.amount > lookup.refundable_cents
    then: deny
  # This one is being tried out: it is only noted, under Policy, Shadow.
  - name: unfamiliar_carriers
    actions: [parcels.book]
    if: params.carrier != "Swift Couriers"
    then: hold
    shadow: true

# A stand-in for an Open Policy Agent server, which the playground can make fail.
engine: {type: opa, url: "http://ENGINE_ADDRESS/v1/data/countersign/verdict", timeout: 2s}
