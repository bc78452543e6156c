package srcpgrpc

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/srcp/srcp/srcp/rpc"
)

// transportError is a status that still matches package rpc's errors, such as rpc.ErrNotRun.
type transportError struct {
	status *status.Status
	cause  error
}

func (e transportError) Error() string              { return e.status.Err().Error() }
func (e transportError) GRPCStatus() *status.Status { return e.status }
func (e transportError) Unwrap() error              { return e.cause }

// statusOf gives an error from package rpc the code that grpc-go would. ctx is the call's.
func statusOf(ctx context.Context, err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	code := codes.Unavailable
	switch is := func(target error) bool { return errors.Is(err, target) }; {
	case is(context.DeadlineExceeded):
		code = codes.DeadlineExceeded
	case is(rpc.ErrUnknownMethod):
		code = codes.Unimplemented
	case is(rpc.ErrTooLarge), is(rpc.ErrBusy):
		code = codes.ResourceExhausted
	case is(rpc.ErrHandler), is(rpc.ErrProtocol):
		code = codes.Internal
	case ctx.Err() != nil:
		code = status.FromContextError(ctx.Err()).Code()
	case is(context.Canceled), is(rpc.ErrClosed):
		code = codes.Canceled
	}
	return transportError{status.New(code, err.Error()), err}
}

// isEOF is false for a failure whose cause happens to be io.EOF, as a context's may be.
func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // See above.
