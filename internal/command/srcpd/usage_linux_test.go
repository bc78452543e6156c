package srcpd

import (
	"log/slog"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/daemon"
	"github.com/srcp/srcp/internal/medium/xdp/portswitch"
)

func TestWrongCalls(t *testing.T) {
	// No call names a valid interface, so even one that was let through would attach nothing.
	for call, cause := range map[string]string{
		"":                         "name an interface",
		"eth0":                     `unknown command "eth0"`,
		"--socket x status":        `unexpected argument "status"`,
		"--bogus":                  "unknown flag",
		"--json":                   "unknown flag",
		"status --iface=x":         "unknown flag",
		"--iface":                  "needs an argument",
		"--iface=":                 "cannot be empty",
		"--iface=absent0,":         "cannot be empty",
		"--iface=sixteen-bytes-xx": "at most 15 bytes",
		"check --iface=a/b":        "no interface can have",
		"--socket=":                "path of a file",
		"--socket=@abstract":       "path of a file",
		"--group=no-such-group":    "no such group",
		"--group=-1":               "no such group",
		"--mode=0999":              "octal",
		"--mode=4660":              "octal",
		"--cpus=":                  "2,4-7",
		"--cpus=3-1":               "2,4-7",
		"--cpus=-1":                "2,4-7",
		"--cpus=0-1024":            "0 to 1023",
		"--attach=native":          "auto, driver or generic",
		"--clients-per-user=0":     "at least 1",
		"--max-clients=many":       "at least 1",
		"--metrics=9477":           "HOST:PORT",
		"--metrics=:70000":         "HOST:PORT",
		"--log-level=loud":         "debug, info",
		"--log-format=xml":         "text or json",
	} {
		p := newNode(t, nil).srcpd(cli.ExitUsage, strings.Fields(call)...).logged(`\Asrcpd: .*` + cause + `.*; see srcpd --help\n\z`)
		if p.out.String() != "" {
			t.Errorf("%q printed %q", call, &p.out)
		}
	}
}

func TestFlagsBecomeConfig(t *testing.T) {
	t.Setenv("SRCP_DAEMON", "/from/environment")
	o, err := parseOptions(strings.Fields("--iface b,a --iface b --iface c --group root --mode 600 --cpus 2,4-6,5 " +
		"--attach driver --spin 1ms --busy-poll 20us --clients-per-user 3 --max-clients 7 --ports-per-user 9 --metrics [::1]:9 --log-level warn --log-format json"))
	must(t, err)
	want := options{metrics: "[::1]:9", logLevel: slog.LevelWarn, json: true, config: daemon.Config{
		Interfaces: []string{"b", "a", "c"}, Attach: portswitch.AttachDriver, Socket: "/from/environment",
		Mode: 0o600, Group: 0, CPUs: []int{2, 4, 5, 6}, ClientsPerUser: 3, MaxClients: 7, PortsPerUser: 9,
		SpinTime: time.Millisecond, BusyPoll: 20 * time.Microsecond,
	}}
	if !reflect.DeepEqual(*o, want) {
		t.Errorf("got  %+v\nwant %+v", *o, want)
	}
}

func TestHelpAndVersion(t *testing.T) {
	n := newNode(t, nil)
	n.srcpd(cli.ExitSuccess, "--version").printed(`\Asrcpd \S+\n\z`).logged(`\A\z`)
	n.srcpd(cli.ExitSuccess, "status", "-h").printed("^Usage:")
	help := n.srcpd(cli.ExitSuccess, "--help").logged(`\A\z`)

	manual, flags := readFile(t, "../../../docs/srcpd.md"), pflag.NewFlagSet("", pflag.ContinueOnError)
	new(options).defineDaemonFlags(flags)
	flags.VisitAll(func(f *pflag.Flag) {
		help.printed(`^ +--` + f.Name + ` `)
		matches(t, manual, regexp.QuoteMeta("| `--"+f.Name+" "))
	})
}
