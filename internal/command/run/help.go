package run

const helpText = `srcprun runs the ranks of a parallel program on this machine.

Usage:
  srcprun -n N [flags] [--] PROGRAM [ARG...]
  srcprun --topology SPEC --dry-run [--dot]

Examples:
  srcprun -n 4 ./solver --steps 100             flags after PROGRAM are its own
  srcprun --topology mesh:2x3 ./solver          six ranks
  srcprun -n 12 --topology torus:0x0 --dry-run  list each rank's neighbours

Flags:
  -n, -np N             the number of ranks; SPEC may give it instead
      --topology SPEC   array:2x3x4, mesh:4x4, torus:4x4, ring:8 or graph:FILE;
                        an extent of 0 is filled in from N
      --dry-run         run nothing; print "RANK: NEIGHBOUR..." for each rank
      --dot             with --dry-run, print Graphviz DOT instead
      --label           start each line of output with "[RANK] "
      --key-file FILE   encrypt with these keys (default $SRCP_KEY_FILE)
      --cert-file FILE, --cert-key-file FILE, --ca-file FILE
                        or with this certificate, its key, and the authorities
                        (default $SRCP_CERT_FILE, $SRCP_CERT_KEY_FILE, $SRCP_CA_FILE)
      --server-name NAME  the name in the certificate, if that is not 127.0.0.1
  -h, --help            print this text
      --version         print the version

Each rank finds its place in SRCP_RANK and SRCP_SIZE. Rank 0 gets standard input.
Output is passed on by whole lines, and signals go to every rank. When one rank
fails, the others are stopped. Across machines, use srun or mpirun instead.

Exit status: 0 if every rank succeeds; else that of the rank that aborted or was the
first to fail, or 128 plus the signal that killed it; 1 if the job cannot start;
2 for a wrong call.`
