// Package stat is the command srcpstat.
package stat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/inspect"
	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/srcp"
)

const help = `srcpstat lists the sessions of running SRCP programs, and what limits each.

Usage:
  srcpstat [--json] [PID...]

Examples:
  srcpstat               every program of yours; for root, everyone's
  srcpstat 4242          one program
  srcpstat --json 4242   the same with all counters, for scripts

A program needs no setting for this, and is not changed by it. Only its own
user and root may ask.

Options:
%s
Exit status: 0 on success, 1 if a program could not be asked, 2 for wrong usage.
`

// output is what --json prints.
type output struct {
	Version  int       `json:"version"`
	Programs []program `json:"programs"`
}

// program has the kernel's word on a process, and the process's own on its sessions.
type program struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
	User string `json:"user"`
	srcp.ProcessStats
}

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	flags := pflag.NewFlagSet("srcpstat", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	asJSON := flags.Bool("json", false, "print JSON instead of tables")
	wantsVersion := flags.Bool("version", false, "print the version")
	wantsHelp := flags.BoolP("help", "h", false, "print this help")
	err := flags.Parse(args)
	var pids []int
	if err == nil {
		pids, err = parsePIDs(flags.Args())
	}
	switch {
	case err != nil:
		complain(fmt.Errorf("%w; see srcpstat --help", err))
		return cli.ExitUsage
	case *wantsHelp:
		fmt.Printf(help, flags.FlagUsages())
	case *wantsVersion:
		fmt.Println("srcpstat", cli.Version())
	default:
		return show(pids, *asJSON)
	}
	return cli.ExitSuccess
}

func parsePIDs(args []string) (pids []int, err error) {
	for _, arg := range args {
		pid, err := strconv.Atoi(arg)
		if err != nil || pid <= 0 {
			return nil, fmt.Errorf("%q is not a process id", arg)
		}
		pids = append(pids, pid)
	}
	return pids, nil
}

func complain(err error) { fmt.Fprintln(os.Stderr, "srcpstat:", printable.Line(err.Error())) }

func show(pids []int, asJSON bool) int {
	programs, errs := gather(pids)
	var err error
	switch {
	case asJSON:
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(output{inspect.Version, programs})
	case len(programs) == 0 && len(errs) == 0:
		_, err = fmt.Println("No program that you may ask is using SRCP.")
	default:
		_, err = fmt.Print(format(programs, time.Now()))
	}
	if err != nil {
		errs = append(errs, err)
	}
	for _, err := range errs {
		complain(err)
	}
	if len(errs) > 0 {
		return cli.ExitFailure
	}
	return cli.ExitSuccess
}

// gather asks those processes, or all if there are none. One that fails hides no other.
func gather(pids []int) (programs []program, errs []error) {
	all := len(pids) == 0
	if all {
		found, err := inspect.List()
		if err != nil {
			errs = append(errs, err)
		}
		for _, p := range found {
			pids = append(pids, p.PID)
		}
	}
	programs = []program{}
	for _, pid := range pids {
		p, err := ask(pid)
		switch gone := errors.Is(err, inspect.ErrNoSocket) || errors.Is(err, inspect.ErrNoProcess); {
		case err == nil:
			programs = append(programs, p)
		case !all || !gone:
			errs = append(errs, fmt.Errorf("process %d: %w", pid, err))
		}
	}
	return programs, errs
}

func ask(pid int) (program, error) {
	process, err := inspect.Find(pid)
	if err != nil {
		return program{}, err
	}
	report, err := inspect.Ask(process)
	if err != nil {
		return program{}, err
	}
	p := program{PID: pid, Name: process.Name, User: strconv.Itoa(process.UID)}
	if owner, err := user.LookupId(p.User); err == nil {
		p.User = owner.Username
	}
	if err := json.Unmarshal(report, &p.ProcessStats); err != nil {
		return program{}, fmt.Errorf("its answer is cut short or damaged, so ask again: %w", err)
	}
	p.makePrintable()
	return p, nil
}
