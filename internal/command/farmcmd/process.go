package farmcmd

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/srcp/srcp/internal/command/cli"
)

// exitGrace is how long the process may take to end after a signal. It outlasts killGrace, and the
// time that workers get to hear that the job is over.
const exitGrace = 5 * time.Second

// interruptible returns a context that a signal ends. The process then exits even if it is stuck, as
// in writing to a standard error that nobody reads.
func interruptible() context.Context {
	cli.CatchBrokenPipes()
	ctx := cli.Interruptible()
	context.AfterFunc(ctx, func() { time.AfterFunc(exitGrace, func() { os.Exit(cli.ExitFailure) }) })
	return ctx
}

// heapLimit makes the collector work harder before the process passes the 256 MiB that the manual promises.
const heapLimit = 176 << 20

func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapLimit)
	}
}
