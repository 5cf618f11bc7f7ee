version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nolintlint, revive, rowserrcheck, unconvert, unparam, usestdlibvars]
  settings:
    staticcheck:
      # Tests read as sentences with the test bed's words in scope.
      dot-import-whitelist: [github.com/countersign-gate/countersign/internal/test/testbed]
  exclusions:
    rules:
      - path: _test\.go
        linters: [revive]
        text: dot-imports
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/countersign-gate/countersign]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
