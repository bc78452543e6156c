package cat

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/srcp/srcp/internal/command/security"
	"github.com/srcp/srcp/srcp"
)

// listenerQuit is a listener's default for -q: long enough for a command that
// answers at once, and short enough not to look like a hang under ssh.
const listenerQuit = time.Second

// options is a valid command line.
type options struct {
	help, version, newKey  bool
	listen, keepOpen, scan bool
	verbose, showStats     bool
	showProgress           bool
	noStdin, numeric       bool
	// idleLimit is -w, or zero for none.
	idleLimit time.Duration
	// quitAfter is -q, or negative for never.
	quitAfter time.Duration
	pcapFile  string
	config    srcp.Config
	// target is where to connect or listen.
	target target
}

func parseOptions(args []string) (*options, error) {
	var (
		o                  options
		ipv4, ipv6         bool
		localHost, service string
	)
	flags := pflag.NewFlagSet("srcpcat", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVarP(&o.listen, "listen", "l", false, "")
	flags.BoolVarP(&o.keepOpen, "keep-open", "k", false, "")
	flags.BoolVarP(&o.scan, "scan", "z", false, "")
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "")
	flags.BoolVarP(&o.noStdin, "no-stdin", "d", false, "")
	flags.BoolVarP(&o.numeric, "numeric", "n", false, "")
	flags.BoolP("half-close", "N", true, "")
	flags.BoolVarP(&ipv4, "ipv4", "4", false, "")
	flags.BoolVarP(&ipv6, "ipv6", "6", false, "")
	flags.StringVarP(&localHost, "source", "s", "", "")
	flags.StringVarP(&service, "port", "p", "", "")
	flags.VarP((*seconds)(&o.idleLimit), "wait", "w", "")
	flags.VarP((*seconds)(&o.quitAfter), "quit", "q", "")
	path := flags.String("path", "", "")
	flags.StringVar(&o.config.Interface, "iface", "", "")
	security.Declare(flags, &o.config)
	flags.BoolVar(&o.newKey, "new-key", false, "")
	flags.Var((*seconds)(&o.config.PeerTimeout), "timeout", "")
	flags.BoolVar(&o.showProgress, "progress", false, "")
	flags.BoolVar(&o.showStats, "stats", false, "")
	flags.StringVar(&o.pcapFile, "pcap", "", "")
	flags.BoolVarP(&o.help, "help", "h", false, "")
	flags.BoolVar(&o.version, "version", false, "")
	err := flags.Parse(args)
	switch {
	case err != nil:
		return nil, err
	case o.help || o.version:
		return &o, nil
	case o.newKey && (flags.NArg() > 0 || flags.NFlag() > 1):
		return nil, errors.New("--new-key takes nothing else: redirect its output to a file")
	case o.newKey:
		return &o, nil
	case o.keepOpen && !o.listen:
		return nil, errors.New("-k needs -l")
	case o.scan && o.listen:
		return nil, errors.New("-z and -l cannot be combined")
	case o.idleLimit < 0:
		return nil, errors.New("-w must not be negative")
	case flags.Changed("timeout") && o.config.PeerTimeout <= 0:
		return nil, errors.New("--timeout must be more than zero")
	case flags.Changed("pcap") && (o.pcapFile == "" || o.pcapFile == "-"):
		return nil, errors.New("--pcap needs the name of a file")
	case ipv4 && ipv6:
		return nil, errors.New("-4 and -6 cannot be combined")
	case ipv4:
		o.config.IPVersion = 4
	case ipv6:
		o.config.IPVersion = 6
	}

	if flags.Changed("path") {
		if o.config.Path, err = srcp.ParsePath(*path); err != nil {
			return nil, err
		}
	}
	if !flags.Changed("quit") {
		o.quitAfter = -1
		if o.listen {
			o.quitAfter = listenerQuit
		}
	}
	if !flags.Changed("progress") {
		_, isFile := bytesLeft(os.Stdin)
		o.showProgress = isFile && !o.noStdin && term.IsTerminal(int(os.Stderr.Fd()))
	}
	if o.listen {
		return &o, o.setListenAddress(flags.Args(), localHost, service)
	}
	return &o, o.setConnectAddresses(flags.Args(), localHost, service)
}
