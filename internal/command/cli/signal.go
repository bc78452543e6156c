package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// SignalError is a signal that has asked the process to end.
type SignalError struct{ Signal os.Signal }

func (e SignalError) Error() string {
	names := map[os.Signal]string{syscall.SIGINT: "SIGINT", syscall.SIGTERM: "SIGTERM", syscall.SIGHUP: "SIGHUP"}
	return "interrupted by " + names[e.Signal]
}

// Interruptible returns a context that ends at the first SIGINT, SIGTERM or
// SIGHUP, with a SignalError as its cause. A second signal kills the process.
func Interruptible() context.Context {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	// Asking for it would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		cancel(SignalError{<-signals})
		signal.Stop(signals)
	}()
	return ctx
}

// CatchBrokenPipes makes a write to a closed standard output fail, where it would kill the process.
// Unlike signal.Ignore, it does not pass on to the programs that the process starts.
func CatchBrokenPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
