// Package farmcmd is the srcpfarm command, which shares a loop of independent items among many machines.
package farmcmd

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/protocol/printable"
)

// A subcommand is the settings of run, serve, work or plan.
type subcommand interface {
	declare(*flagSet)
	// check follows parsing. Its error is a wrong call.
	check(*flagSet) error
	run() error
}

// Main runs srcpfarm on the process's standard files and returns its exit code.
func Main(args []string) int {
	run, err := parse(args)
	if err != nil {
		say("%v; see srcpfarm --help", err)
		return cli.ExitUsage
	}
	limitMemory()
	if err := run(); err != nil {
		say("%s", strings.TrimPrefix(err.Error(), "farm: "))
		return cli.ExitFailure
	}
	return cli.ExitSuccess
}

func parse(args []string) (run func() error, err error) {
	flags := newFlagSet()
	help, version := flags.BoolP("help", "h", false, ""), flags.Bool("version", false, "")
	var chosen subcommand
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		if chosen = map[string]subcommand{"run": &runner{}, "serve": &server{}, "work": &worker{}, "plan": &planner{}}[args[0]]; chosen == nil {
			return nil, fmt.Errorf("%q is not run, serve, work or plan", args[0])
		}
		chosen.declare(flags)
		args = args[1:]
	}
	switch err := flags.Parse(args); {
	case err == nil && *help:
		return printer(helpText), nil
	case err == nil && *version:
		return printer("srcpfarm " + cli.Version()), nil
	case chosen == nil:
		return nil, errors.New("start with run, serve, work or plan")
	case err != nil:
		return nil, err
	}
	return chosen.run, chosen.check(flags)
}

func printer(text string) func() error {
	return func() error {
		_, err := fmt.Println(text)
		return err
	}
}

func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "srcpfarm:", printable.Line(fmt.Sprintf(format, args...)))
}
