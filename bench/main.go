//go:build linux

// Command bench measures SRCP beside its peers, between network namespaces that
// it makes and removes. It needs root. docs/performance.md explains the method.
package main

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// options are the command's flags.
type options struct {
	duration time.Duration
	repeats  int
	only     *regexp.Regexp
	profile  string
}

var suites = map[string]func(*run){
	"speed":   speedSuite,
	"loss":    lossSuite,
	"crowded": crowdedSuite,
	"daemon":  daemonSuite,
	"incast":  incastSuite,
	"peers":   peersSuite,
}

func main() {
	if encoded := os.Getenv(jobVariable); encoded != "" {
		os.Exit(childMain(encoded))
	}
	var o options
	pflag.DurationVar(&o.duration, "time", time.Second, "length of each measurement")
	pflag.IntVar(&o.repeats, "repeats", 5, "times to repeat each, interleaved with the others")
	only := pflag.String("only", "", "take only the measurements whose \"work/contender\" matches this `regexp`")
	pflag.StringVar(&o.profile, "profile", "", "write the last measurement's CPU profiles to this `folder`")
	pflag.Usage = func() {
		names := strings.Join(slices.Sorted(maps.Keys(suites)), "|")
		fmt.Fprintf(os.Stderr, "usage: bench [flags] [%s]...\n\nThe default suite is speed.\n\n%s", names, pflag.CommandLine.FlagUsages())
	}
	pflag.Parse()
	names := pflag.Args()
	if len(names) == 0 {
		names = []string{"speed"}
	}
	var err error
	o.only, err = regexp.Compile(*only)
	if err != nil || o.repeats < 1 || o.duration <= 0 || slices.ContainsFunc(names, func(name string) bool { return suites[name] == nil }) {
		pflag.Usage()
		os.Exit(2)
	}
	for _, name := range names {
		scope := new(commandScope)
		fmt.Printf("== %s\n", name)
		suites[name](&run{options: o, TB: scope, out: os.Stdout})
		scope.finish()
	}
}

// commandScope lets a command use testlan.
type commandScope struct{ cleanups []func() }

func (*commandScope) Helper() {}

func (s *commandScope) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *commandScope) Skipf(format string, args ...any) { s.Fatalf(format, args...) }

func (s *commandScope) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "bench: "+format+"\n", args...)
	s.finish()
	os.Exit(1)
}

func (s *commandScope) finish() {
	cleanups := s.cleanups
	s.cleanups = nil
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}
