package cat

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/srcp/srcp/internal/command/security"
	"github.com/srcp/srcp/srcp"
)

// defaultQuit is -q for a listener and for --messages: long enough for a command that
// answers at once, and short enough not to look like a hang under ssh.
const defaultQuit = time.Second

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
	// At most one of these is set.
	exec, toTCP string
	fromTCP     target
	messages    bool
	config      srcp.Config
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
	flags.StringVar(&o.exec, "exec", "", "")
	flags.StringVar(&o.toTCP, "to-tcp", "", "")
	flags.String("from-tcp", "", "")
	flags.BoolVar(&o.messages, "messages", false, "")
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

	if err := o.setMode(flags); err != nil {
		return nil, err
	}
	if flags.Changed("path") {
		if o.config.Path, err = srcp.ParsePath(*path); err != nil {
			return nil, err
		}
	}
	if !flags.Changed("quit") {
		o.quitAfter = -1
		if o.listen || o.messages {
			o.quitAfter = defaultQuit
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

// modes are the flags that replace the plain stream, each with those that mean nothing beside it.
var modes = []struct {
	flag     string
	excludes []string
}{
	{"exec", []string{"to-tcp", "from-tcp", "messages", "scan", "quit", "progress", "no-stdin"}},
	{"to-tcp", []string{"from-tcp", "messages", "scan", "quit", "progress", "no-stdin"}},
	{"from-tcp", []string{"messages", "listen", "scan", "quit", "progress", "no-stdin", "port", "stats"}},
	{"messages", []string{"scan", "progress"}},
}

func (o *options) setMode(flags *pflag.FlagSet) (err error) {
	for _, mode := range modes {
		for _, other := range mode.excludes {
			if flags.Changed(mode.flag) && flags.Changed(other) {
				return fmt.Errorf("--%s and --%s cannot be combined", mode.flag, other)
			}
		}
	}
	switch {
	case flags.Changed("exec") && strings.TrimSpace(o.exec) == "":
		return errors.New("--exec needs a command")
	case flags.Changed("wait") && o.listen && (o.exec != "" || o.messages):
		return errors.New("-w only limits connecting beside --exec and --messages, so it means nothing to their listeners")
	case flags.Changed("to-tcp") && !o.listen:
		return errors.New("--to-tcp needs -l; the other end takes --from-tcp")
	case flags.Changed("to-tcp"):
		var server target
		if server, err = o.parseTCP("--to-tcp", o.toTCP); err == nil && (server.host == "" || server.ports[0] == 0) {
			return errors.New("--to-tcp needs the server's HOST:PORT")
		} else if err == nil {
			o.toTCP, o.keepOpen = server.address(server.ports[0]), true
		}
	case flags.Changed("from-tcp"):
		o.fromTCP, err = o.parseTCP("--from-tcp", flags.Lookup("from-tcp").Value.String())
	}
	return err
}

// parseTCP takes [HOST:]PORT.
func (o *options) parseTCP(flag, text string) (target, error) {
	parts := append([]string{""}, splitAddress([]string{text})...)
	t, err := o.parseLocal(parts[len(parts)-2], parts[len(parts)-1])
	if err != nil {
		err = fmt.Errorf("%s: %w", flag, err)
	}
	return t, err
}
