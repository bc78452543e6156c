//go:build unix

package run

import (
	"os"
	"syscall"
	"time"
)

// stopWaiting makes Read fail once a delay has passed.
func stopWaiting(pipe *os.File, delay time.Duration) {
	_ = pipe.SetReadDeadline(time.Now().Add(delay)) // It may have been read to its end.
}

// readBuffered reads what the pipe already holds, whatever its deadline.
func readBuffered(pipe *os.File, buf []byte) (n int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		// The pipe does not block, and any error means that there is no more.
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buf) })
	}
	return max(n, 0)
}
