package cat

const helpText = `srcpcat joins its standard input and output to a reliable stream, as netcat does.

Usage:
  srcpcat [flags] HOST PORT          connect; also HOST:PORT and [::1]:7000
  srcpcat -l [flags] [HOST] PORT     listen; also -l -p PORT
  srcpcat -z [flags] HOST PORT...    see who listens; a PORT may be 7000-7010
  srcpcat -l -k --exec COMMAND [HOST] PORT      run a command for each connection
  srcpcat -l --to-tcp HOST:PORT [HOST] PORT     forward connections to a TCP server
  srcpcat --from-tcp [HOST:]PORT HOST PORT      forward TCP clients to that listener
  srcpcat --messages HOST PORT                  talk to an Endpoint, a message a line

Examples:
  srcpcat -l 7000 > copy             receive a file
  srcpcat server 7000 < file         send it
  srcpcat -lk 7000 >> log            collect from many senders, one at a time
  srcpcat -zv -w 5 server 7000       check a listener without using it up
  (umask 077; srcpcat --new-key > key)    make a key, for --key-file at both ends

Flags as in netcat:
  -l, --listen           wait for a connection
  -k, --keep-open        with -l, serve senders in turn for ever
  -z, --scan             only check that something listens
  -v, --verbose          name the addresses, the path and the reason for it
  -d, --no-stdin         never read standard input: send an empty stream
  -n, --numeric          look up no host or service names
  -N, --half-close       end the stream when standard input ends (the default)
  -4, --ipv4             use only IPv4
  -6, --ipv6             use only IPv6
  -s, --source ADDRESS   the local address
  -p, --port PORT        the local port
  -w, --wait SECONDS     fail if connecting takes, or no data moves for, this long
  -q, --quit SECONDS     listener: once the peer has sent data and finished, wait
                         this long for a silent standard input (default 1)
                         client: once standard input has ended, wait this long for
                         the peer's data (default -1, for ever)

Carrying other programs. Without an address, these listen only on loopback, unless
peers need a key or a certificate; the TCP port of --from-tcp always does:
      --exec COMMAND     join each connection to COMMAND, which sh runs; it finds the
                         peer in SRCP_PEER_HOST, SRCP_PEER_PORT and SRCP_PEER_IDENTITY;
                         if it fails, so does the peer
      --to-tcp HOST:PORT, --from-tcp [HOST:]PORT    the two ends of a forwarder

Other flags:
      --messages         send lines as messages, and print messages as lines; a client
                         ends after its input and then -q seconds of silence (default 1)
      --path PATH        auto, xdp, daemon or udp (default $SRCP_PATH, or auto)
      --iface NAME       attach AF_XDP to this interface (default $SRCP_INTERFACE)
      --timeout DURATION give up a peer that stops answering (default 30s)
      --progress[=false] show a bar with the rate (the default when standard error
                         is a terminal and standard input a file)
      --stats            at the end, print statistics as JSON on standard error
      --pcap FILE        record every packet for Wireshark, also those on AF_XDP,
                         which tcpdump cannot see
  -h, --help             print this text
      --version          print the version

Encryption, with shared keys or with certificates. Changes to the files are followed:
      --key-file FILE       keys, one a line (default $SRCP_KEY_FILE)
      --new-key             print a new key
      --cert-file FILE      this side's certificate (default $SRCP_CERT_FILE)
      --cert-key-file FILE  its private key (default $SRCP_CERT_KEY_FILE)
      --ca-file FILE        the peer must show a certificate from one of these
                            authorities (default $SRCP_CA_FILE)
      --server-name NAME    the name in the listener's certificate, if that is not
                            HOST (default $SRCP_SERVER_NAME)

Exit status: 0 if the other side has written out every byte, 1 after a failure,
2 for a wrong call.`
