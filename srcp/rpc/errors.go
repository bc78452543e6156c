package rpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/srcp/srcp/internal/protocol/printable"
)

// What became of a call that failed.
var (
	// ErrHandler means that the handler ran, and returned an error or panicked.
	ErrHandler = errors.New("the handler failed")
	// ErrNotRun means that the handler has not run, and never will. The call is safe to repeat.
	ErrNotRun = errors.New("the call was not run")
	// ErrPerhapsRun means that the handler may have run, in part or in whole.
	ErrPerhapsRun = errors.New("the call may have run")
)

// Causes, besides a context's and those of package srcp.
var (
	// ErrUnknownMethod means that the server has no handler of that name.
	ErrUnknownMethod = errors.New("the server has no such method")
	// ErrTooLarge means that a message exceeds its receiver's MaxMessage.
	ErrTooLarge = errors.New("a message is too large")
	// ErrBusy means that the client has reached the server's MaxCalls, or its share of MaxMemory.
	ErrBusy = errors.New("the server is busy")
	// ErrShuttingDown means that the server takes no more calls.
	ErrShuttingDown = errors.New("the server is shutting down")
	// ErrClosed means that this side's Client, Server or Stream has been closed.
	ErrClosed = errors.New("rpc: closed")
	// ErrProtocol means that the peer does not speak this protocol, or this version of it.
	ErrProtocol = errors.New("the peer broke the protocol for calls")
)

// Error is the type of every error from a call.
type Error struct {
	Method string
	// Outcome is ErrHandler, ErrNotRun or ErrPerhapsRun.
	Outcome error
	// Cause is why. For ErrHandler it has only the text of the handler's error.
	Cause error
}

func (e *Error) Error() string { return fmt.Sprintf("rpc %s: %v: %v", e.Method, e.Outcome, e.Cause) }

// Unwrap lets errors.Is find the outcome and the cause.
func (e *Error) Unwrap() []error { return []error{e.Outcome, e.Cause} }

// whyEnded returns ctx's error, with its cause as text only. The cause is often the error of another call,
// whose outcome must not pass for this one's.
func whyEnded(ctx context.Context) error {
	if cause := context.Cause(ctx); cause != ctx.Err() { //nolint:errorlint // Any other is the program's.
		return fmt.Errorf("%w: %v", ctx.Err(), cause) //nolint:errorlint // See above.
	}
	return ctx.Err()
}

// code is a cause on the wire.
type code uint8

const (
	codeHandler code = iota
	codeUnknownMethod
	codeTooLarge
	codeBusy
	codeShuttingDown
	codeExpired
	codeProtocol
)

var causes = [...]error{
	codeUnknownMethod: ErrUnknownMethod, codeTooLarge: ErrTooLarge, codeBusy: ErrBusy,
	codeShuttingDown: ErrShuttingDown, codeExpired: context.DeadlineExceeded, codeProtocol: ErrProtocol,
}

// failure is a cause that one side tells the other.
type failure struct {
	code   code
	detail string
}

func (f *failure) Unwrap() error {
	if int(f.code) < len(causes) {
		return causes[f.code]
	}
	return nil
}

func (f *failure) Error() string {
	switch cause, detail := f.Unwrap(), printable.Line(f.detail); {
	case cause == nil:
		return detail
	case detail == "":
		return cause.Error()
	default:
		return fmt.Sprintf("%v: %s", cause, detail)
	}
}
