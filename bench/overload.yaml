# One agent for each way of overloading the gate, and one that behaves. Every limit is the default.
version: 1
workspace: {id: acme}

connectors:
  service: {type: http, url: "SERVICE_URL"}
  archive: {type: http, url: "SERVICE_URL"}

actions:
  notes.add: {connector: service, operation: POST /notes, risk: write}
  records.get: {connector: archive, operation: GET /megabytes/1, risk: read, sensitive: [secret]}
  records.dump: {connector: archive, operation: GET /megabytes/8, risk: read}
  records.nested: {connector: service, operation: GET /nested, risk: read}
  records.delete: {connector: service, operation: POST /delete, risk: destructive}
  cards.check: {connector: service, operation: POST /cards, risk: write, sensitive: [cards]}
  mail.send: {connector: service, operation: POST /mail, risk: external_send, to: params.to}
  letters.write:
    connector: service
    operation: POST /letters
    risk: write
    summary: params.text.replace('{name}', params.name)
  records.search:
    connector: service
    operation: POST /search
    risk: write
    schema:
      type: object
      properties: {filter: {$ref: "#/$defs/filter"}}
      $defs:
        filter:
          oneOf:
            - {type: object, required: [op, of], properties: {op: {const: and}, of: {$ref: "#/$defs/filters"}}}
            - {type: object, required: [op, of], properties: {op: {const: or}, of: {$ref: "#/$defs/filters"}}}
            - {type: object, required: [field], properties: {field: {type: string}}}
        filters: {type: array, items: {$ref: "#/$defs/filter"}}

agents:
  honest: {scopes: [notes.add]}
  bystander: {scopes: [notes.add]}
  outsider: {}
  stopped: {scopes: [notes.add]}
  reader: {scopes: [records.get]}
  poller: {scopes: [records.dump]}
  nester: {scopes: [records.nested]}
  lister: {scopes: [cards.check]}
  mailer: {scopes: [mail.send], destinations: ["*"]}
  templater: {scopes: [letters.write]}
  searcher: {scopes: [records.search]}
  bulky: {scopes: [notes.add]}
  assistant: {scopes: [notes.add]}
  asker: {scopes: [records.delete]}
  revoked: {scopes: [records.delete]}
  removed: {}
