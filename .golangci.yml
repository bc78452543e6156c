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
            - "**/internal/**/{cli,crc,epoll,ethtool,follow,frame,launcher,memfd,netinfo,packet,printable,schedule,spin,testlan,unixsock}/*.go"
            - "!$test"
          list-mode: lax
          deny: &project [{ pkg: github.com/srcp/srcp, desc: imports point one way; see docs/architecture.md }]
        inspect:
          files: ["**/internal/inspect/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/unixsock$
        rings:
          files: ["**/{xsk,internal/daemon/ipc}/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/ring$
            - github.com/srcp/srcp/internal/memfd$
            - github.com/srcp/srcp/internal/route/ethtool$
        format:
          files: ["**/internal/protocol/wire/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/protocol/crc$
        cryptography:
          files: ["**/internal/protocol/seal/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/protocol/wire$
        engine:
          files: ["**/internal/protocol/engine/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/protocol/packet$
            - github.com/srcp/srcp/internal/protocol/printable$
            - github.com/srcp/srcp/internal/protocol/seal$
            - github.com/srcp/srcp/internal/protocol/wire$
        tls:
          files: ["**/internal/tlsauth/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/protocol/
        switch:
          files: ["**/internal/medium/xdp/portswitch/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/bpf$
            - github.com/srcp/srcp/xsk$
            - github.com/srcp/srcp/internal/route/ethtool$
            - github.com/srcp/srcp/internal/medium/xdp/frame$
            - github.com/srcp/srcp/internal/route/netinfo$
            - github.com/srcp/srcp/internal/protocol/packet$
        driver:
          files: ["**/internal/driver/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/driver/spin$
            - github.com/srcp/srcp/internal/protocol/engine$
            - github.com/srcp/srcp/internal/protocol/packet$
        media:
          files: ["**/internal/medium/{*.go,udp/*.go,xdp/*.go,srcpd/*.go,shm/*.go}", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/bpf$
            - github.com/srcp/srcp/internal/daemon/ipc$
            - github.com/srcp/srcp/internal/medium$
            - github.com/srcp/srcp/internal/medium/epoll$
            - github.com/srcp/srcp/internal/memfd$
            - github.com/srcp/srcp/internal/medium/xdp/
            - github.com/srcp/srcp/internal/protocol/packet$
            - github.com/srcp/srcp/internal/protocol/wire$
            - github.com/srcp/srcp/internal/route/netinfo$
        control-plane:
          files: ["**/internal/route/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/bpf$
            - github.com/srcp/srcp/internal/daemon/ipc$
            - github.com/srcp/srcp/internal/medium
            - github.com/srcp/srcp/internal/protocol/packet$
            - github.com/srcp/srcp/internal/route/netinfo$
        data-plane:
          files: ["**/internal/mux/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/xsk$
            - github.com/srcp/srcp/internal/medium
            - github.com/srcp/srcp/internal/protocol/packet$
            - github.com/srcp/srcp/internal/route
            - github.com/srcp/srcp/internal/unixsock$
        daemon:
          files: ["**/internal/daemon/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/bpf$
            - github.com/srcp/srcp/xsk$
            - github.com/srcp/srcp/internal/daemon/ipc$
            - github.com/srcp/srcp/internal/driver/spin$
            - github.com/srcp/srcp/internal/medium/xdp/
            - github.com/srcp/srcp/internal/protocol/packet$
            - github.com/srcp/srcp/internal/protocol/wire$
            - github.com/srcp/srcp/internal/route/netinfo$
            - github.com/srcp/srcp/internal/unixsock$
        library:
          files: ["**/srcp/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/internal/daemon/ipc$
            - github.com/srcp/srcp/internal/driver$
            - github.com/srcp/srcp/internal/medium/xdp/portswitch$
            - github.com/srcp/srcp/internal/follow$
            - github.com/srcp/srcp/internal/inspect$
            - github.com/srcp/srcp/internal/mux$
            - github.com/srcp/srcp/internal/tlsauth$
            - github.com/srcp/srcp/internal/protocol/
            - github.com/srcp/srcp/internal/route$
        srcpd:
          files: ["**/internal/command/srcpd/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/bpf$
            - github.com/srcp/srcp/xsk$
            - github.com/srcp/srcp/internal/command/cli$
            - github.com/srcp/srcp/internal/daemon$
            - github.com/srcp/srcp/internal/medium/xdp/frame$
            - github.com/srcp/srcp/internal/daemon/ipc$
            - github.com/srcp/srcp/internal/route/netinfo$
            - github.com/srcp/srcp/internal/medium/xdp/portswitch$
            - github.com/srcp/srcp/internal/driver/spin$
        public-api-only:
          files: ["**/{srcp/mpi,srcp/topo,srcp/farm,srcp/metrics,srcp/pcap,srcp/rpc,srcp/srcpgrpc,internal/parallel/rendezvous,internal/command/cat,internal/command/run,internal/command/farmcmd,internal/command/security}/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/srcp
            - github.com/srcp/srcp/internal/command/cli$
            - github.com/srcp/srcp/internal/command/security$
            - github.com/srcp/srcp/internal/parallel/launcher$
            - github.com/srcp/srcp/internal/protocol/printable$
            - github.com/srcp/srcp/internal/parallel/rendezvous$
            - github.com/srcp/srcp/internal/parallel/schedule$
        srcpstat:
          files: ["**/internal/command/stat/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/srcp/srcp/srcp$
            - github.com/srcp/srcp/internal/command/cli$
            - github.com/srcp/srcp/internal/inspect$
            - github.com/srcp/srcp/internal/protocol/printable$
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
