# The counterpart of policy.rego. Its floor, first run, destinations, scopes, hours, toggles, risks and budget are the
# engine's own layers, so the file only has to turn them on. The rules, and the schema, are work that OPA is spared.
version: 1
workspace: {id: acme}

connectors:
  service: {type: http, url: "SERVICE_URL", timeout: 1h}

actions:
  messaging.send:
    connector: service
    operation: POST /messages
    risk: external_send
    to: params.to
    schema:
      type: object
      required: [to, body]
      properties: {to: {type: string}, body: {type: string}}

agents:
  support:
    scopes: [messaging.send]
    destinations: [a.example, b.example, c.example, d.example, example.com]
    hours: {days: [mon, tue, wed, thu, fri, sat, sun], from: "00:00", to: "24:00"}
    risks: {external_send: permit}
    budget: {cap: 500, per: month}
    rate: 1000000

rules:
  - {name: r0, actions: [messaging.send], if: 'params.body.contains("password")', then: deny}
  - {name: r1, actions: [messaging.send], if: 'size(params.body) > 5000', then: hold}
  - {name: r2, actions: [messaging.send], if: '"legal@example.com" in to', then: hold}
  - {name: r3, actions: [messaging.send], if: 'params.to.endsWith(".invalid")', then: deny}
