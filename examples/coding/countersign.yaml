# A coding assistant that reaches one project through the reference filesystem MCP server. It reads freely, writes freely
# in a scratch folder, and asks before it changes anything else. `countersign import mcp` writes all the server's tools.
# Paths are judged as text, so keep symbolic links out of the scratch folder, and make none to a secret.
version: 1
workspace: {id: coding, name: Coding}

connectors:
  files:
    type: mcp
    command: [npx, -y, "@modelcontextprotocol/server-filesystem@2026.8.31", /srv/project]

actions:
  files.list:
    description: List a folder.
    connector: files
    operation: list_directory
    risk: read
  files.read:
    description: Read a text file.
    connector: files
    operation: read_text_file
    risk: read
  files.write:
    description: Write a whole file.
    summary: '"Write " + params.path'
    connector: files
    operation: write_file
    risk: write
    # The card shows the file as it stands beside what would replace it. A new file has nothing to show.
    lookup: {action: files.read, with: {path: params.path}, optional: true}
    when:
      - if: '!under(params.path, "/srv/project/scratch")'
        changes: {kind: file, id: params.path}

agents:
  coder:
    scopes: [files.*, tasks.create]
  # For an assistant that you do not run yourself: a person checks all that it writes.
  visitor:
    within: coder
    scopes: [files.*]

rules:
  - name: no_secrets
    actions: [files.read, files.write]
    if: params.path.matches(r'(?i)\.env|\.pem|\.ssh')
    then: deny
