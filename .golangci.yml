version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - intrange
    - nilnesserr
    - noctx
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        # Closing what was only read, or removing a scratch folder, has no error to act on.
        - (*os.File).Close
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (mirrord/internal/vfs.File).Close
        - os.RemoveAll
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 35
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [mirrord]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
