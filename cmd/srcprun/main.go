// Command srcprun runs the ranks of a parallel program on this machine. Run it with --help.
package main

import (
	"os"

	"github.com/srcp/srcp/internal/command/run"
)

func main() { os.Exit(run.Main(os.Args[1:])) }
