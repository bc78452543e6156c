// Command srcpfarm shares a loop of independent items among many machines. Run it with --help.
package main

import (
	"os"

	"github.com/srcp/srcp/internal/command/farmcmd"
)

func main() { os.Exit(farmcmd.Main(os.Args[1:])) }
