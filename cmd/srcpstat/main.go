// Command srcpstat lists the sessions of running SRCP programs, and what limits
// each. See docs/monitoring.md, or run it with --help.
package main

import (
	"os"

	"github.com/srcp/srcp/internal/command/stat"
)

func main() { os.Exit(stat.Main(os.Args[1:])) }
