version: "2"

run:
  timeout: 15m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
        - github.com/datalayer/datalayer-durable/test/rig.Failure # It asserts, and returns the error for more checks.
    errorlint:
      errorf: false # %v keeps a cause out of errors.Is on purpose.
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
