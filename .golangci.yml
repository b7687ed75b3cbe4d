version: "2"

linters:
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        vocabulary:
          files: ["**/feature/*.go", "!$test"]
          deny:
            - {pkg: fletching, desc: the vocabulary imports nothing of ours}
        planner:
          files: ["**/planner/*.go", "**/groups/**/*.go", "!$test"]
          deny:
            - {pkg: os, desc: groups and the planner do no I/O}
            - {pkg: fletching/compute, desc: requests travel one way}
            - {pkg: fletching/connectors, desc: requests travel one way}
            - {pkg: fletching/resolver, desc: requests travel one way}
        duckdb:
          files: ["!**/internal/duck/*.go", "!$test"]
          deny:
            - {pkg: github.com/duckdb, desc: internal/duck owns all DuckDB access}
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [fletching]
