// Package run is the srcprun command, which runs a job's server and ranks on this machine.
package run

import (
	"bufio"
	"fmt"
	"os"

	"github.com/srcp/srcp/internal/command/cli"
	"github.com/srcp/srcp/internal/protocol/printable"
	"github.com/srcp/srcp/srcp/topo"
)

// Main runs srcprun on the process's standard files and returns its exit code.
func Main(args []string) int {
	o, err := parseOptions(args)
	code := cli.ExitSuccess
	switch {
	case err != nil:
		fmt.Fprint(os.Stderr, message(err.Error()+"; see srcprun --help"))
		return cli.ExitUsage
	case o.help:
		_, err = fmt.Println(helpText)
	case o.version:
		_, err = fmt.Println("srcprun " + cli.Version())
	case o.dot:
		err = o.layout.WriteDOT(os.Stdout)
	case o.dryRun:
		err = printNeighbours(o.size, o.layout)
	default:
		code, err = runJob(o)
	}
	if err != nil {
		fmt.Fprint(os.Stderr, message(err.Error()))
		return cli.ExitFailure
	}
	return code
}

func message(text string) string { return "srcprun: " + printable.Line(text) + "\n" }

// printNeighbours takes a nil layout for one in which no rank has any.
func printNeighbours(size int, layout *topo.Layout) error {
	out := bufio.NewWriter(os.Stdout)
	for rank := range size {
		fmt.Fprintf(out, "%d:", rank)
		if layout != nil {
			for _, neighbour := range layout.Neighbours(rank) {
				fmt.Fprintf(out, " %d", neighbour)
			}
		}
		fmt.Fprintln(out)
	}
	return out.Flush()
}
