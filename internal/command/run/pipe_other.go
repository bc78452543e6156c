//go:build !unix

package run

import (
	"os"
	"time"
)

// stopWaiting closes the pipe, which has no deadlines. That discards what it
// holds, so a slow reader is given longer.
func stopWaiting(pipe *os.File, delay time.Duration) {
	time.AfterFunc(20*delay, func() { _ = pipe.Close() })
}

func readBuffered(*os.File, []byte) int { return 0 }
