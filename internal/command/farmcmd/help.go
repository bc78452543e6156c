package farmcmd

const helpText = `srcpfarm runs a command for many items, on this machine's cores or on whatever machines turn up.

Usage:
  srcpfarm run [flags] -- COMMAND [ARG...]
  srcpfarm serve (--items N | --input FILE) [flags]
  srcpfarm work HOST[:PORT] [flags] -- COMMAND [ARG...]
  srcpfarm plan --items N (--workers N | --speeds LIST) [flags]

Examples:
  find . -name '*.wav' -print0 | srcpfarm run -0 --keep-going -- flac {} -o {.}.flac
  find /shared -type f | srcpfarm serve --input - > sums.txt
  srcpfarm work server --jobs 0 -- sha256sum {}
  srcpfarm serve --items 1000000 --journal primes.journal > primes.txt
  srcpfarm work server --jobs 0 -- ./primes {from} {to}
  srcpfarm plan --schedule gss --items 1000 --workers 4

run takes an item from each line of standard input, and runs COMMAND for each, on every
core. serve hands out items to workers instead. Both print the results in order of item.
      --input FILE          an item a line, blank ones too, of at most 64 MiB; - is
                            standard input; a pipe is read as the job goes
  -0, --null                items end with NUL bytes, as from find -print0
      --items N             instead, the items are the numbers from 0 to N-1
      --listen ADDRESS      a UDP address for workers (serve: default :7200; run: none);
                            port 0 takes a free one
      --keep-going          finish the other items after one fails, then exit 1
      --attempts N          how often an item may fail (serve: default 3; run: 1)
      --timeout DURATION    stop a command that runs longer, such as 30s; it has failed
      --copies N            workers that may run a late item at once (serve: 2; run: 1)
      --journal FILE        keep results here; the same command then resumes the job,
                            and runs only the items that failed or are missing
      --job NAME            tell this job's journal from another's (run: the command)
      --joblog FILE         add a line here for each item: worker, time and status
      --schedule NAME       chss (the default), or tatsa for devices that grow hot;
                            to compare: static, fcfs, gss, fac2, tss, awf, alpha
      --chunk N             the fewest items in a chunk (default 1)
      --workers N           start once N workers have come, counting each of --jobs
  -q, --quiet               print no progress and no closing table

COMMAND runs with no shell and no terminal. Its standard output, of at most 256 MiB, is the
result, and it fails by a status other than 0. With any of these in its arguments, it runs
once for each item; run adds {} at the end if the command has no placeholder.
      {}  the item          {.}   without its extension    {#}    its number, from 1
      {/} its base name     {/.}  base name, no extension  {//}   its folder
Otherwise it runs once for each chunk of items: {from} and {to} (exclusive) become the
chunk's bounds, and the chunk's lines come on standard input.

work runs COMMAND for a coordinator. An item may run more than once; one result counts.
  -j, --jobs N              commands at once (default 1; run: 0); 0 is one for each core
      --chunks              run once for each chunk, and leave {} as it is
      --timeout DURATION    as above; the shorter of the two holds
      --name NAME           for the closing table (default HOST/PID)
      --speed X             beside other workers', for the alpha schedule (default 1)
      --wait DURATION       for a missing coordinator (default 5m); 0 is for ever
      --max-battery-temp C  pause above this many degrees Celsius (default 40)
      --max-cpu-temp C      likewise for the processor (default 90)
      --min-battery PERCENT pause below this while on battery (default 20)
      --sysfs DIR           where the sensors are (default /sys)

serve, work and run --listen encrypt, and keep strangers out. By default the coordinator
makes the key ~/.config/srcp/farm.key, and workers look for it there: copy it to each
machine that has another home folder.
      --key-file FILE       use this key (default $SRCP_KEY_FILE), from srcpcat --new-key
      --no-key              use none: anyone can read the input and forge results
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
