# Every key that a file of policy tests can have.
workspace: countersign.yaml
given: {at: "2030-03-06T12:00:00Z", first_run: false}

tests:
  - name: a lookup gives the cost
    agent: clerk
    action: orders.cancel
    parameters: {id: A-1}
    context: {ticket: T-7}
    given: {lookup: {total: 6000}, created: [{connector: shop, kind: order, id: A-1}]}
    expect: {decision: hold, enforced: hold, shadow: false, matched: [floor.money, rule.large, policy.spend, policy.destructive]}
  - name: a rule lifts a hold, past the mark
    agent: clerk
    action: stamps.buy
    parameters: {price: 4.5}
    given: {spent: 90, checkpoint_passed: true}
    expect: {decision: permit, reason: rule.cheap_stamps}
  - name: a tool that is no longer read-only waits
    agent: clerk
    action: drafts.list
    parameters: {}
    given: {tool_changed: true}
    expect: {decision: hold, reason: floor.tool_changed}
  - name: the cap is in major units
    agent: clerk
    action: stamps.buy
    parameters: {price: 0.51}
    given: {spent: 100}
    expect: {decision: deny, reason: budget.hard_stop}
  - name: toggles and campaigns add holds
    agent: clerk
    action: messaging.send
    parameters: {to: ann@customer.example, subject: Hello, body: Hello}
    given:
      contacted: [ann@customer.example]
      waiting: true
      toggles: {ask_before_external: true, ask_over: 10, stop_while_waiting: true, cap: 50}
      campaigns: [{name: audit, then: hold, if: size(to) == 1, actions: [messaging.*], agents: [clerk], until: "2030-04-01T00:00:00Z"}]
    expect: {decision: hold, matched: [toggle.external, toggle.waiting, campaign.audit]}
  - name: some text stays inside
    agent: clerk
    action: hooks.call
    parameters: {url: "https://customer.example/x", text: DE89370400440532013000}
    expect: {decision: deny, reason: deny.boundary}
  - name: a shadow rule only notes
    agent: clerk
    action: chat.post
    parameters: {channel: "#support", text: Hello}
    expect: {decision: deny, reason: rule.trial, enforced: permit, shadow: true}
  - name: arguments add facts
    agent: clerk
    action: files.write
    parameters: {path: /srv/www/index.html}
    expect: {decision: hold, matched: [floor.foreign_record, floor.publish, policy.destructive]}
  - name: an assistant asks
    agent: guest
    action: files.write
    parameters: {path: /srv/scratch/a}
    expect: {decision: hold, reason: policy.assistant}
  - name: a draft passes on the first run
    agent: clerk
    action: drafts.create
    parameters: {}
    given: {first_run: true}
    expect: {decision: permit}
  - name: a denied risk outranks the floor
    agent: clerk
    action: org.change
    parameters: {}
    expect: {decision: deny, reason: policy.admin}
  - name: hours are in the agent's zone
    agent: clerk
    action: orders.get
    parameters: {id: A-1}
    given: {at: "2030-03-06T07:30:00Z"}
    expect: {decision: deny, reason: deny.hours}
  - name: a paused delegation does nothing
    agent: clerk
    action: orders.get
    parameters: {id: A-1}
    given: {paused: true}
    expect: {decision: deny, reason: delegation.paused}
