version: "2"

run:
  build-tags: [e2e, mutants, vm]
  timeout: 30m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions: ["(*github.com/coder/websocket.Conn).CloseNow"] # As any other Close.
    lll:
      line-length: 140
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [comments, std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/cellactor/cellactor]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
