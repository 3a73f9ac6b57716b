version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nilnesserr, nolintlint, unconvert, usestdlibvars, wastedassign]
  settings:
    errcheck:
      # A bufio.Writer keeps its first error, which Flush returns.
      exclude-functions: [(*bufio.Writer).Write, (*bufio.Writer).WriteString, (*bufio.Writer).WriteByte]
    misspell:
      ignore-rules: [cancelled]
    staticcheck:
      # ST1005: messages that playbooks match on keep Ansible's capitals and full stops.
      checks: [all, -ST1005]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
