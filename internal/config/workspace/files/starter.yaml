# The built-in workspace. Its one agent has no connector, so all that it can do is hand work to people.
# `countersign init` writes a file that reaches a real service.
version: 1

workspace:
  id: default
  name: Default

agents:
  starter:
    scopes: [tasks.create, scopes.request]
