// Command srcpd is the node daemon: it gives unprivileged programs the AF_XDP
// fast path. See docs/srcpd.md, or run it with --help.
package main

import (
	"os"

	"github.com/srcp/srcp/internal/command/srcpd"
)

func main() { os.Exit(srcpd.Main(os.Args[1:])) }
