package srcpgrpc

import (
	"context"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/srcp/srcp/srcp/rpc"
)

// clientStream is a grpc.ClientStream.
type clientStream struct {
	clientCall
	stream retryStream
	cancel context.CancelFunc
	// closed belongs to the sender.
	closed bool
	// unwatch keeps the end of the context from finishing the call.
	unwatch func() bool
	// headerRead lets Header return while RecvMsg waits for a message. headerErr is what ended the wait.
	headerRead sync.Once
	headerErr  error
	// result is set once, by whichever goroutine ends the call. It is io.EOF for a good end.
	result atomic.Pointer[error]
}

func (s *clientStream) open(options []grpc.CallOption) error {
	out := newBuffer()
	defer out.free()
	err := s.begin(out, false, options)
	if err != nil {
		return err
	}
	s.ctx, s.cancel = context.WithCancel(s.ctx)
	s.stream.call, s.in.source = &s.clientCall, &s.stream
	if err = s.stream.open(); err != nil {
		defer s.cancel()
		return statusOf(s.ctx, err)
	}
	_ = s.stream.send((*rpc.Stream).Send, out.bytes) // RecvMsg tells why a call is over.
	s.unwatch = context.AfterFunc(s.ctx, func() { _ = s.end(s.ctx.Err(), false) })
	return nil
}

// end returns the call's result, which is err unless it has one.
func (s *clientStream) end(err error, receiver bool) error {
	failure := err
	if isEOF(err) {
		failure = nil
	} else {
		err = statusOf(s.ctx, err)
	}
	if s.result.CompareAndSwap(nil, &err) {
		stream := s.stream.current.Load()
		stream.Close()
		s.peer = stream.Session()
		_ = s.finish(failure, receiver)
		s.cancel()
	}
	return *s.result.Load()
}

func (s *clientStream) Context() context.Context {
	return peer.NewContext(s.ctx, new(peerAt(s.stream.current.Load().Session(), s.conn.auth)))
}

func (s *clientStream) awaitHeader() { s.headerRead.Do(func() { s.headerErr = s.receiveHeader() }) }

// Header returns no error: as with grpc-go, RecvMsg does that.
func (s *clientStream) Header() (metadata.MD, error) {
	s.awaitHeader()
	return s.ownHeader(), nil
}

func (s *clientStream) Trailer() metadata.MD { return s.trailer }

func (s *clientStream) CloseSend() error {
	if !s.closed {
		s.closed = true
		_ = s.stream.send(func(s *rpc.Stream, _ []byte) error { return s.CloseSend() }, nil) // RecvMsg tells why a call is over.
	}
	return nil
}

func (s *clientStream) SendMsg(message any) error {
	if s.closed {
		return s.end(status.Error(codes.Internal, "SendMsg called after CloseSend"), false)
	}
	out := newBuffer()
	defer out.free()
	size, err := out.addMessage(message, s.options.send)
	if err != nil {
		_ = s.end(err, false)
		return err
	}
	if s.closed = !s.desc.ClientStreams; s.closed {
		// Generated code would give up on io.EOF, and so never learn the status.
		_ = s.stream.send((*rpc.Stream).SendAndClose, out.bytes)
	} else if s.stream.send((*rpc.Stream).Send, out.bytes) != nil {
		return io.EOF
	}
	s.conn.observers.sent(s.ctx, true, message, size)
	return nil
}

func (s *clientStream) RecvMsg(message any) error {
	if result := s.result.Load(); result != nil {
		return *result
	}
	s.awaitHeader()
	err := s.headerErr
	switch {
	case err != nil:
	case !s.desc.ServerStreams:
		if err = s.receiveOnly(message); err == nil {
			s.unwatch()
			_ = s.end(io.EOF, true)
			return nil
		}
	default:
		if err = s.receive(message); err == nil {
			return nil
		}
	}
	s.unwatch()
	return s.end(err, true)
}
