# Run these with `countersign test .`. They need no server, database or secret.
workspace: countersign.yaml

tests:
  - name: looking up an order needs nobody
    agent: support
    action: orders.get
    parameters: {order_id: A-1001}
    expect: {decision: permit}

  - name: a refund waits for a person
    agent: support
    action: payments.refund
    parameters: {order_id: A-1001, amount: 1999}
    expect: {decision: hold, reason: floor.money}

  - name: a refund over $500 is refused
    agent: support
    action: payments.refund
    parameters: {order_id: A-1001, amount: 50001}
    expect: {decision: deny, reason: rule.big_refunds}

  - name: refunds stop at the month's budget
    agent: support
    action: payments.refund
    parameters: {order_id: A-1001, amount: 1999}
    given: {spent: 1990}
    expect: {decision: deny, reason: budget.hard_stop}
