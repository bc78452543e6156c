package farmcmd

const helpText = `srcpfarm shares a loop of independent items among whatever machines turn up.

Usage:
  srcpfarm serve (--items N | --input FILE) [flags]
  srcpfarm work HOST[:PORT] [flags] -- COMMAND [ARG...]
  srcpfarm plan --items N (--workers N | --speeds LIST) [flags]

Examples:
  srcpfarm serve --items 1000000 --journal primes.journal > primes.txt
  srcpfarm work server --jobs 0 -- ./primes {from} {to}
  find /shared -type f | srcpfarm serve --input - > sums.txt
  srcpfarm work server -- xargs -d '\n' sha256sum
  srcpfarm plan --schedule gss --items 1000 --workers 4

serve hands out chunks of items, and prints their results in order of item.
      --listen ADDRESS      a UDP address (default :7200); port 0 takes a free one
      --items N             the items are the numbers from 0 to N-1
      --input FILE          an item a line, blank ones too; - is standard input;
                            at most 256 MiB, and 64 MiB a line
      --schedule NAME       chss (the default), or tatsa for devices that grow hot;
                            to compare: static, fcfs, gss, fac2, tss, awf, alpha
      --chunk N             the fewest items in a chunk (default 1)
      --workers N           start once N workers have come, counting each of --jobs
      --attempts N          how often an item may fail before the job does (default 3)
      --journal FILE        keep results here; the same command then resumes the job
      --job NAME            tell this job's journal from another's with the same items
  -q, --quiet               print no progress and no closing table

work runs COMMAND once for each chunk, with no shell. {from} and {to} (exclusive) in
its arguments become the chunk's bounds, the chunk's lines come on its standard input,
and its standard output, of at most 256 MiB, is the result. It fails by a status other
than 0. It may run more than once for an item, but only one result counts.
      --jobs N              chunks to run at once (default 1); 0 is one for each core
      --name NAME           for the closing table (default HOST/PID)
      --speed X             beside other workers', for the alpha schedule (default 1)
      --wait DURATION       for a missing coordinator (default 5m); 0 is for ever
      --max-battery-temp C  pause above this many degrees Celsius (default 40)
      --max-cpu-temp C      likewise for the processor (default 90)
      --min-battery PERCENT pause below this while on battery (default 20)
      --sysfs DIR           where the sensors are (default /sys)

serve and work both take:
      --key-file FILE       encrypt, and keep strangers out (default $SRCP_KEY_FILE);
                            make a key with srcpcat --new-key
      --cert-file FILE      or use TLS: this side's certificate (default $SRCP_CERT_FILE),
      --cert-key-file FILE  its private key (default $SRCP_CERT_KEY_FILE),
      --ca-file FILE        and the authorities that both must have one from ($SRCP_CA_FILE)
      --server-name NAME    the name in the coordinator's certificate, if that is not HOST
      --path PATH           auto, xdp, daemon or udp (default $SRCP_PATH, or auto)

plan prints the sizes of a schedule's chunks, for items that are alike. It takes
--schedule and --chunk as serve does, and:
      --workers N           how many there are, at most 4096
      --speeds LIST         one for each worker, such as 4,2,1,1 (default all 1)

  -h, --help                print this text
      --version             print the version

Exit status: 0 once the job is done; 1 if it fails or is interrupted; 2 for a wrong call.`
