# A support agent that reads orders, answers customers by mail and refunds through Stripe.
version: 1
workspace: {id: support, name: Acme support, timezone: America/New_York, currency: USD}

connectors:
  mail:
    type: smtp
    url: smtp://mail.acme.example:587
    from: support@acme.example
    username: support
    password: {env: SMTP_PASSWORD}
  shop:
    type: http
    url: https://shop.acme.example/api
    headers: {Authorization: {env: SHOP_AUTHORIZATION}}
  stripe: {type: stripe, key: {env: STRIPE_KEY}}

actions:
  orders.get:
    description: Look up an order, with its customer and its Stripe payment.
    connector: shop
    operation: GET /orders/{order_id}
    risk: read
    schema:
      type: object
      required: [order_id]
      additionalProperties: false
      properties: {order_id: {type: string}}
  messaging.send: {connector: mail, operation: send}
  payments.refund: {connector: stripe, operation: refund}

boundaries:
  inside: [acme.example]
  keep_inside:
    card_number: '\b\d{4}[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}\b'

agents:
  support:
    # Owners and admins can always delegate an agent. This one is open to every member too.
    delegators: ["role:member"]
    scopes: [orders.get, messaging.send, payments.refund, tasks.create]
    # Customers can have any address. A person still approves the first message to each.
    destinations: ["*"]
    risks: {external_send: permit}
    hours: {days: [mon, tue, wed, thu, fri], from: "08:00", to: "20:00"}
    budget: {cap: 5000, per: month}

rules:
  - name: large_refunds_need_two
    actions: [payments.refund]
    if: cost.amount > 200
    then: hold
    approvers: [["role:admin", "role:owner"]]
    quorum: 2
  - name: refunds_only_in_dollars
    actions: [payments.refund]
    if: cost.currency != "USD"
    then: deny
  - name: no_mass_mail
    actions: [messaging.send]
    if: size(to) > 3
    then: deny
