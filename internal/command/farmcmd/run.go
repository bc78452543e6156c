package farmcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/srcp/srcp/srcp/farm"
)

// runner is srcpfarm run: a coordinator and a worker in one process.
type runner struct {
	jobSettings
	jobs     int
	command  []string
	eachItem bool
}

func (r *runner) declare(flags *flagSet) {
	r.jobSettings.declare(flags, "")
	flags.jobs(&r.jobs)
	// The command's own flags follow its name, with or without "--" before it.
	flags.SetInterspersed(false)
}

func (r *runner) check(flags *flagSet) error {
	if r.command = flags.Args(); flags.Arg(0) == "" {
		return errors.New("give --, then the command to run, with {} where the item goes")
	}
	// Those are GNU parallel's, and would have the job wait for input in silence, or do nothing.
	listsItems := func(word string) bool { return word == ":::" || word == "::::" }
	if slices.ContainsFunc(r.command, listsItems) && filepath.Base(r.command[0]) != "parallel" {
		return errors.New(`items do not follow ":::": give them on standard input, one a line, or with --input`)
	}
	if !flags.Changed("items") {
		r.input = cmp.Or(r.input, "-")
	}
	r.jobs = cmp.Or(r.jobs, allCores())
	if r.job.Quorum > r.jobs && r.address == "" {
		return errors.New("--workers is more than --jobs, and no others can join without --listen")
	}
	r.eachItem = slices.ContainsFunc(r.command[1:], namesItem)
	if !r.eachItem && !slices.ContainsFunc(r.command[1:], namesBounds) {
		r.command, r.eachItem = append(r.command, "{}"), true
	}
	// Everyday commands have effects, so none runs twice unasked.
	r.job.Attempts, r.job.Copies = cmp.Or(r.job.Attempts, 1), cmp.Or(r.job.Copies, 1)
	// The name that the user gives stands for the command, which may then be mended between runs.
	r.job.Name = cmp.Or(r.job.Name, fmt.Sprintf("%q", r.command))
	return r.jobSettings.check(flags)
}

func (r *runner) run() error {
	command, err := newCommand(r.command, r.eachItem)
	if err != nil {
		return err
	}
	config := farm.Worker{Jobs: fitJobs(r.jobs), EachItem: r.eachItem, Sysfs: noSensors{}}
	followSuspension(&command.groups)
	return r.coordinate(func(ctx context.Context, c *farm.Coordinator, stderr io.Writer) error {
		command.stderr = stderr
		return c.Work(ctx, config, command.run)
	})
}

// noSensors keeps a job that the user is waiting for from pausing.
type noSensors struct{}

func (noSensors) Open(string) (fs.File, error) { return nil, fs.ErrNotExist }
