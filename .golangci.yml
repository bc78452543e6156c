version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # The layers of docs/architecture.md. Each may import only what it lists of this module.
    depguard:
      rules:
        leaves:
          files:
            - "**/{ring,bpf}/*.go"
            - "**/internal/{cli,crc,ethtool,frame,launcher,netinfo,packet,printable,schedule,spin,testlan}/*.go"
            - "!$test"
          list-mode: lax
          deny: &project [{ pkg: github.com/srcp/srcp, desc: imports point one way; see docs/architecture.md }]
        rings:
          files: ["**/{xsk,internal/ipc}/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/ring$
            - github.com/srcp/srcp/internal/ethtool$
        format:
          files: ["**/internal/wire/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/crc$
        cryptography:
          files: ["**/internal/seal/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/wire$
        engine:
          files: ["**/internal/engine/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/packet$
            - github.com/srcp/srcp/internal/printable$
            - github.com/srcp/srcp/internal/seal$
            - github.com/srcp/srcp/internal/wire$
        switch:
          files: ["**/internal/portswitch/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/bpf$
            - github.com/srcp/srcp/xsk$
            - github.com/srcp/srcp/internal/ethtool$
            - github.com/srcp/srcp/internal/frame$
            - github.com/srcp/srcp/internal/netinfo$
            - github.com/srcp/srcp/internal/packet$
        paths:
          files: ["**/internal/{path,daemon}/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/bpf$
            - github.com/srcp/srcp/xsk$
            - github.com/srcp/srcp/internal/frame$
            - github.com/srcp/srcp/internal/ipc$
            - github.com/srcp/srcp/internal/netinfo$
            - github.com/srcp/srcp/internal/packet$
            - github.com/srcp/srcp/internal/portswitch$
            - github.com/srcp/srcp/internal/spin$
            - github.com/srcp/srcp/internal/wire$
        library:
          files: ["**/srcp/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/engine$
            - github.com/srcp/srcp/internal/ipc$
            - github.com/srcp/srcp/internal/packet$
            - github.com/srcp/srcp/internal/path$
            - github.com/srcp/srcp/internal/portswitch$
            - github.com/srcp/srcp/internal/seal$
            - github.com/srcp/srcp/internal/spin$
            - github.com/srcp/srcp/internal/wire$
        srcpd:
          files: ["**/internal/srcpd/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/bpf$
            - github.com/srcp/srcp/xsk$
            - github.com/srcp/srcp/internal/cli$
            - github.com/srcp/srcp/internal/daemon$
            - github.com/srcp/srcp/internal/frame$
            - github.com/srcp/srcp/internal/ipc$
            - github.com/srcp/srcp/internal/netinfo$
            - github.com/srcp/srcp/internal/portswitch$
            - github.com/srcp/srcp/internal/spin$
        public-api-only:
          files: ["**/{srcp/mpi,srcp/topo,srcp/farm,srcp/pcap,internal/rendezvous,internal/cat,internal/run,internal/farmcmd}/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/srcp
            - github.com/srcp/srcp/internal/cli$
            - github.com/srcp/srcp/internal/launcher$
            - github.com/srcp/srcp/internal/printable$
            - github.com/srcp/srcp/internal/rendezvous$
            - github.com/srcp/srcp/internal/schedule$
        examples:
          files: ["**/examples/*/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/srcp
    misspell:
      locale: UK
      ignore-rules: [ect, finalize] # ECN-capable transport, and MPI's call
      mode: restricted # comments only: identifiers and strings follow the APIs they name
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allow-types-before: "*testing.T,testing.TB" }]
        - name: error-return
        - name: error-strings
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    presets:
      - std-error-handling # Close on a clean-up path, and printing

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/srcp/srcp]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
