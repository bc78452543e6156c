package cat

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/srcp/srcp/internal/command/cli"
)

// errCallerGone ends a run that nobody is left to hear of.
var errCallerGone = errors.New("the program that started srcpcat has gone")

// outlastHangup is ctx, but for the SIGHUP that ssh sends its ProxyCommand after it has closed both pipes. Nothing
// was cut short then, so the stream gets closeTime for its proper end.
func outlastHangup(ctx context.Context) context.Context {
	outer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		if cause := context.Cause(ctx); errors.Is(cause, cli.SignalError{Signal: syscall.SIGHUP}) && bothPipesClosed() {
			time.AfterFunc(closeTime, func() { cancel(errCallerGone) })
		} else {
			cancel(cause)
		}
	})
	return outer
}
