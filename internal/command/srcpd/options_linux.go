package srcpd

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/srcp/srcp/internal/daemon"
	"github.com/srcp/srcp/internal/daemon/ipc"
	"github.com/srcp/srcp/internal/driver/spin"
)

// command is the first argument, unless that is a flag.
type command string

const (
	daemonCommand command = ""
	statusCommand command = "status"
	checkCommand  command = "check"
)

// options is a valid command line.
type options struct {
	command       command
	help, version bool
	// config lacks what does not come from flags.
	config daemon.Config
	// metrics is the address to serve them on, or "".
	metrics  string
	logLevel slog.Level
	// json is the format of the status, or of the daemon's log.
	json bool
}

func parseOptions(args []string) (*options, error) {
	o := &options{config: daemon.Config{
		Socket: ipc.Socket(), Mode: daemon.DefaultMode, Group: daemon.OwnGroup, SpinTime: spin.Time,
		ClientsPerUser: daemon.DefaultClientsPerUser, MaxClients: daemon.DefaultMaxClients, PortsPerUser: daemon.DefaultPortsPerUser,
	}}
	if len(args) > 0 && args[0] != "" && !strings.HasPrefix(args[0], "-") {
		o.command, args = command(args[0]), args[1:]
	}
	flags := pflag.NewFlagSet("srcpd", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVarP(&o.help, "help", "h", false, "")
	flags.BoolVar(&o.version, "version", false, "")
	define(flags, "socket", &o.config.Socket, parseSocket)
	switch o.command {
	case daemonCommand:
		flags.Func("iface", "", o.addInterfaces)
		o.defineDaemonFlags(flags)
	case statusCommand:
		flags.BoolVar(&o.json, "json", false, "")
	case checkCommand:
		flags.Func("iface", "", o.addInterfaces)
	default:
		return nil, fmt.Errorf("unknown command %q: there are status and check, and --iface NAME runs the daemon", o.command)
	}
	switch err := flags.Parse(args); {
	case err != nil:
		return nil, err
	case o.help || o.version:
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: a command comes first, and an interface after --iface", flags.Arg(0))
	case o.command == daemonCommand && len(o.config.Interfaces) == 0:
		return nil, errors.New("name an interface to serve with --iface")
	}
	return o, nil
}

func (o *options) defineDaemonFlags(flags *pflag.FlagSet) {
	define(flags, "group", &o.config.Group, parseGroup)
	define(flags, "mode", &o.config.Mode, parseMode)
	define(flags, "cpus", &o.config.CPUs, parseCPUs)
	define(flags, "attach", &o.config.Attach, parseAttach)
	define(flags, "spin", &o.config.SpinTime, durationUpTo(time.Hour))
	define(flags, "busy-poll", &o.config.BusyPoll, durationUpTo(time.Millisecond))
	define(flags, "clients-per-user", &o.config.ClientsPerUser, parseLimit)
	define(flags, "max-clients", &o.config.MaxClients, parseLimit)
	define(flags, "ports-per-user", &o.config.PortsPerUser, parseLimit)
	define(flags, "metrics", &o.metrics, parseHostPort)
	define(flags, "log-level", &o.logLevel, parseLogLevel)
	define(flags, "log-format", &o.json, parseLogFormat)
}

// define adds a flag whose value parse turns into *target.
func define[T any](flags *pflag.FlagSet, name string, target *T, parse func(string) (T, error)) {
	flags.Func(name, "", func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
}

func (o *options) addInterfaces(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if err := checkInterfaceName(name); err != nil {
			return err
		}
		o.config.Interfaces = appendNew(o.config.Interfaces, name)
	}
	return nil
}
