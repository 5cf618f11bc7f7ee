workspace: countersign.yaml
given: {at: "2030-03-06T15:00:00Z", first_run: false} # a Wednesday morning in New York

tests:
  - name: reading an order needs nobody
    agent: support
    action: orders.get
    parameters: {order_id: A-1001}
    expect: {decision: permit}
  - name: the first message to a customer waits
    agent: support
    action: messaging.send
    parameters: {to: ann@customer.example, subject: Your order, body: It is on its way.}
    expect: {decision: hold, reason: floor.first_message}
  - name: the next one goes by itself
    agent: support
    action: messaging.send
    parameters: {to: ann@customer.example, subject: Your order, body: It has arrived.}
    given: {contacted: [ann@customer.example]}
    expect: {decision: permit}
  - name: a card number never leaves
    agent: support
    action: messaging.send
    parameters: {to: ann@customer.example, subject: Your card, body: It is 4242 4242 4242 4242.}
    given: {contacted: [ann@customer.example]}
    expect: {decision: deny, reason: deny.boundary}
  - name: a small refund needs one person
    agent: support
    action: payments.refund
    parameters: {payment: pi_1, amount: 1999, currency: usd}
    given: {lookup: {currency: usd, refundable: 50000}}
    expect: {decision: hold, matched: [floor.money, policy.spend]}
  - name: a large one needs two
    agent: support
    action: payments.refund
    parameters: {payment: pi_1, amount: 30000, currency: usd}
    given: {lookup: {currency: usd, refundable: 50000}}
    expect: {decision: hold, matched: [floor.money, rule.large_refunds_need_two, policy.spend]}
  - name: more than was paid reaches nobody
    agent: support
    action: payments.refund
    parameters: {payment: pi_1, amount: 1999, currency: usd}
    given: {lookup: {currency: usd, refundable: 500}}
    expect: {decision: deny, reason: invalid.parameters}
  - name: nothing happens at the weekend
    agent: support
    action: orders.get
    parameters: {order_id: A-1001}
    given: {at: "2030-03-09T15:00:00Z"}
    expect: {decision: deny, reason: deny.hours}
