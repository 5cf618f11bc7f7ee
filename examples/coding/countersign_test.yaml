workspace: countersign.yaml
given: {first_run: false}

tests:
  - name: reading needs nobody
    agent: coder
    action: files.read
    parameters: {path: /srv/project/main.go}
    expect: {decision: permit}
  - name: secrets are not read
    agent: coder
    action: files.read
    parameters: {path: /srv/project/.env}
    expect: {decision: deny, reason: rule.no_secrets}
  - name: the scratch folder is its own
    agent: coder
    action: files.write
    parameters: {path: /srv/project/scratch/plan.md, content: Step one}
    given: {lookup: null}
    expect: {decision: permit}
  - name: climbing out of it needs a person
    agent: coder
    action: files.write
    parameters: {path: /srv/project/scratch/../main.go, content: package main}
    given: {lookup: {structuredContent: {content: package old}}}
    expect: {decision: hold, reason: floor.foreign_record}
  - name: an outside assistant asks even there
    agent: visitor
    action: files.write
    parameters: {path: /srv/project/scratch/plan.md, content: Step one}
    given: {lookup: null}
    expect: {decision: hold, reason: policy.assistant}
