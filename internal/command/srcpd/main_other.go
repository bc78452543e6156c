//go:build !linux

package srcpd

import (
	"fmt"
	"os"

	"github.com/srcp/srcp/internal/command/cli"
)

// Main says that there is no daemon for this system.
func Main([]string) int {
	fmt.Fprintln(os.Stderr, "srcpd: AF_XDP needs Linux; on this system, programs use UDP and need no daemon")
	return cli.ExitFailure
}
