package run

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/srcp/srcp/internal/command/security"
	"github.com/srcp/srcp/internal/parallel/launcher"
	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/topo"
)

// options is a valid command line.
type options struct {
	help, version bool
	dryRun, dot   bool
	label         bool
	size          int
	// layout is nil without --topology.
	layout *topo.Layout
	// network has the flags for keys and certificates.
	network srcp.Config
	// command is the program and its arguments.
	command []string
}

func parseOptions(args []string) (*options, error) {
	var o options
	flags := pflag.NewFlagSet("srcprun", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	size := flags.StringP("np", "n", "", "")
	spec := flags.String("topology", "", "")
	flags.BoolVar(&o.dryRun, "dry-run", false, "")
	flags.BoolVar(&o.dot, "dot", false, "")
	flags.BoolVar(&o.label, "label", false, "")
	security.Declare(flags, &o.network)
	flags.BoolVarP(&o.help, "help", "h", false, "")
	flags.BoolVar(&o.version, "version", false, "")
	err := flags.Parse(respellNP(args))
	o.command = args[len(args)-flags.NArg():]
	switch {
	case err != nil:
		return nil, err
	case o.help || o.version:
		return &o, nil
	case !flags.Changed("np") && !flags.Changed("topology"):
		return nil, errors.New("give the number of ranks with -n, or a --topology, before the program")
	case o.dot && (!o.dryRun || !flags.Changed("topology")):
		return nil, errors.New("--dot needs --dry-run and --topology")
	}
	if flags.Changed("np") {
		if o.size, err = strconv.Atoi(*size); err != nil || o.size < 1 || o.size > launcher.MaxSize {
			return nil, fmt.Errorf("-n is %q: it must be a number from 1 to %d", *size, launcher.MaxSize)
		}
	}
	if flags.Changed("topology") {
		if err := o.setTopology(*spec); err != nil {
			return nil, err
		}
	}
	if !o.dryRun && (len(o.command) == 0 || o.command[0] == "") {
		return nil, errors.New("name a program to run")
	}
	return &o, nil
}

// respellNP admits mpirun's -np, which would otherwise be -n with the value "p".
func respellNP(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		if arg == "-np" {
			args[i] = "--np"
		}
	}
	return args
}

func (o *options) setTopology(spec string) (err error) {
	if o.layout, err = topo.Parse(spec, o.size); err != nil {
		return err
	}
	o.size = o.layout.Size()
	if file, isGraph := strings.CutPrefix(o.layout.String(), "graph:"); isGraph && !o.dryRun {
		return checkRereadable(file)
	}
	return nil
}
