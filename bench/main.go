//go:build linux

// Command bench measures SRCP beside its peers: between network namespaces that it
// makes and removes, or between two real hosts. It needs root.
// docs/performance.md explains the method.
package main

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/srcp/srcp/internal/command/cli"
)

// options are the command's flags.
type options struct {
	duration time.Duration
	repeats  int
	only     *regexp.Regexp
	profile  string
	folder   string
	// On two real hosts, the client has server set, and the server client.
	server, client netip.Addr
}

// suite is a set of measurements. Those that are portable can use two real hosts.
type suite struct {
	run      func(*run)
	portable bool
}

var suites = map[string]suite{
	"speed":     {speedSuite, true},
	"latency":   {latencySuite, true},
	"models":    {modelsSuite, true},
	"programs":  {programsSuite, false},
	"wire":      {wireSuite, false},
	"forward":   {forwardSuite, false},
	"file":      {fileSuite, false},
	"manners":   {mannersSuite, false},
	"acks":      {acksSuite, false},
	"daemon":    {daemonSuite, false},
	"loss":      {lossSuite, false},
	"crowded":   {crowdedSuite, false},
	"incast":    {incastSuite, false},
	"schedules": {schedulesSuite, false},
	"farm":      {farmSuite, false},
	"peers":     {peersSuite, false},
	"secure":    {secureSuite, false},
	"calls":     {callsSuite, false},
	"local":     {localSuite, false},
	"mpi":       {mpiSuite, false},
	"examples":  {examplesSuite, false},
}

func main() {
	if encoded := os.Getenv(jobVariable); encoded != "" {
		os.Exit(childMain(encoded))
	}
	o, names, err := parseOptions()
	if err != nil {
		fmt.Fprintf(os.Stderr, "bench: %v; see --help\n", err)
		os.Exit(cli.ExitUsage)
	}
	if o.client.IsValid() {
		err = serveJobs(o.client)
	} else {
		err = runSuites(o, names)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(cli.ExitFailure)
	}
}

func parseOptions() (o options, names []string, err error) {
	pflag.DurationVar(&o.duration, "time", time.Second, "length of each measurement")
	pflag.IntVar(&o.repeats, "repeats", 5, "times to repeat each, interleaved with the others")
	only := pflag.String("only", "", "take only the measurements whose \"work/contender\" matches this `regexp`")
	pflag.StringVar(&o.folder, "out", "", "write results.json and the plots to this `folder`")
	pflag.StringVar(&o.profile, "profile", "", "write the last measurement's CPU profiles, or those of every row of programs, to this `folder`")
	pflag.TextVar(&o.client, "serve", netip.Addr{}, "be the server for the host at this `address`, until interrupted")
	pflag.TextVar(&o.server, "server", netip.Addr{}, "measure between this host and the one at this `address`, which runs --serve")
	pflag.Usage = func() {
		all := strings.Join(slices.Sorted(maps.Keys(suites)), "|")
		fmt.Printf("usage: bench [flags] [%s]...\n\nThe default suite is speed. Two hosts can run speed, latency and models.\n\n%s", all, pflag.CommandLine.FlagUsages())
	}
	pflag.Parse()
	if names = pflag.Args(); len(names) == 0 {
		names = []string{"speed"}
	}
	for _, name := range names {
		if s, ok := suites[name]; !ok {
			return o, nil, fmt.Errorf("there is no suite %q", name)
		} else if o.server.IsValid() && !s.portable {
			return o, nil, fmt.Errorf("the suite %s needs namespaces, and cannot use --server", name)
		}
	}
	switch {
	case o.repeats < 1 || o.duration <= 0:
		return o, nil, errors.New("--repeats and --time must be above zero")
	case o.server.IsValid() && (o.client.IsValid() || !o.server.Is4()), o.client.Is6():
		return o, nil, errors.New("give either --server or --serve, with an IPv4 address")
	}
	o.only, err = regexp.Compile(*only)
	return o, names, err
}

func runSuites(o options, names []string) error {
	all := newResults(o)
	for _, folder := range []string{o.folder, o.profile} {
		if folder == "" {
			continue
		}
		if err := os.MkdirAll(folder, 0o755); err != nil {
			return err
		}
	}
	for _, name := range names {
		scope := new(commandScope)
		fmt.Printf("== %s\n", name)
		r := &run{options: o, TB: scope, out: os.Stdout}
		suites[name].run(r)
		scope.finish()
		if all.Suites[name] = r.result(); o.folder != "" {
			// After each suite, since a later one may fail.
			if err := errors.Join(all.write(o.folder), writePlots(o.folder, all)); err != nil {
				return err
			}
		}
	}
	return nil
}

// commandScope lets a command use testlan.
type commandScope struct{ cleanups []func() }

func (*commandScope) Helper() {}

func (s *commandScope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *commandScope) Skipf(format string, args ...any) { s.Fatalf(format, args...) }

func (s *commandScope) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench: "+format+"\n", args...)
	s.finish()
	os.Exit(cli.ExitFailure)
}

func (s *commandScope) finish() {
	cleanups := s.cleanups
	s.cleanups = nil
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}
