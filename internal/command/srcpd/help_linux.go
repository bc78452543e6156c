package srcpd

const helpText = `srcpd gives this host's unprivileged programs the AF_XDP fast path.

Usage:
  srcpd --iface NAME [flags]                    run in the foreground
  srcpd status [--json] [--socket PATH]         show interfaces, clients and refusals
  srcpd check [--iface NAME] [--socket PATH]    see whether the fast path can run here

Examples:
  srcpd check --iface eth0                      list what is missing; changes nothing
  srcpd --iface eth0 --group srcp               serve the members of a group
  srcpd --iface eth0,eth1 --cpus 2,4-7 --metrics localhost:9477

Flags:
      --iface NAME          an interface to serve; repeat it, or use commas
      --socket PATH         the socket for clients
                            (default $SRCP_DAEMON, or /run/srcp/srcpd.sock)
      --group NAME|GID      the socket's group (default srcpd's own)
      --mode OCTAL          the socket's permissions (default 0660); whoever may use
                            it is exempt from the host's UDP filtering and shaping
      --cpus LIST           pin a worker to each CPU (default one worker, unpinned)
      --attach MODE         auto, driver or generic (default auto)
      --spin TIME           poll for so long after the last packet (default 200us)
      --busy-poll TIME      run the NIC's receive loop while polling (default off)
      --clients-per-user N  refuse a user's further clients (default 256)
      --max-clients N       refuse all further clients (default 1024); each takes
                            3 descriptors and 3 MiB, or 6 MiB with jumbo frames
      --ports-per-user N    leave a user's further dialled streams on UDP
                            (default 32768, which is also the most)
      --metrics HOST:PORT   serve Prometheus metrics at /metrics (default off)
      --log-level LEVEL     debug, info, warn or error (default info)
      --log-format FORMAT   text or json, on standard error (default text)
  -h, --help                print this text
      --version             print the version

Exit status: 0 on success, and after SIGTERM, SIGINT or SIGHUP; 1 after a failure,
or if check finds that the fast path cannot run; 2 for a wrong call.`
