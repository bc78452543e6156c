// Command srcpcat is netcat over SRCP: it joins its standard input and output to
// a reliable stream. See docs/srcpcat.md, or run it with --help.
package main

import (
	"os"

	"github.com/srcp/srcp/internal/command/cat"
)

func main() { os.Exit(cat.Main(os.Args[1:])) }
