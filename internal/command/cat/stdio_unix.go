//go:build unix

package cat

import (
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/srcp/srcp/internal/command/cli"
)

// foregroundPoll is how often a background job looks whether it has been brought
// forward. A shell sends no signal to one that is running.
const foregroundPoll = 200 * time.Millisecond

// ignoreStdioSignals turns two silent fates into errors: death on writing to a
// closed pipe, and a stop on reading a terminal from the background.
func ignoreStdioSignals() { signal.Ignore(unix.SIGPIPE, unix.SIGTTIN) }

// stdoutClosed is set by closeStdout. It orders nothing.
var stdoutClosed atomic.Bool

// bothPipesClosed reports whether nobody writes standard input or reads standard output any more. A terminal does not count.
func bothPipesClosed() bool {
	closed := func(f *os.File, fd int32) bool {
		info, err := f.Stat()
		if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
			return false
		}
		events := []unix.PollFd{{Fd: fd}}
		for _, err = unix.Poll(events, 0); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll(events, 0)
		}
		return events[0].Revents&(unix.POLLHUP|unix.POLLERR) != 0
	}
	return closed(os.Stdin, 0) && (closed(os.Stdout, 1) || stdoutClosed.Load())
}

// readTerminal reads standard input, but only while in the foreground.
func readTerminal(buffer []byte) (int, error) {
	for {
		for inBackground() {
			time.Sleep(foregroundPoll)
		}
		// The job may be sent to the background during the read.
		if n, err := os.Stdin.Read(buffer); !errors.Is(err, unix.EIO) || !inBackground() {
			return n, err
		}
	}
}

func inBackground() bool {
	// This fails for another session's terminal, to which job control does not apply.
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && foreground != own
}

// closeStdout shows the reader an end of file, and reports any late write error.
func closeStdout() error {
	stdoutClosed.Store(true)
	// Closing cannot end a socket that is standard input too, as under inetd. Any
	// other is left alone, since a shutdown would also silence all who share it.
	if cli.SameFile(os.Stdout, os.Stdin) && !cli.SameFile(os.Stdout, os.Stderr) {
		// This fails only for what is no socket, or has no reader left to tell.
		_ = unix.Shutdown(unix.Stdout, unix.SHUT_WR)
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	// Dup2 keeps descriptor 1 from being reused, but would swallow close's error.
	last, err := unix.Dup(unix.Stdout)
	if err != nil {
		return err
	}
	closeErr := unix.Close(last)
	if err := unix.Dup2(int(null.Fd()), unix.Stdout); err != nil {
		return err
	}
	return closeErr
}
