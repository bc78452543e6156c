package srcpgrpc

import (
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/srcp/srcp/srcp/rpc"
)

// method has one of a unary and a stream handler.
type method struct {
	grpc.MethodInfo
	fullName string
	server   *Server
	service  any
	unary    grpc.MethodHandler
	stream   grpc.StreamHandler
}

// serverStream is one call of any kind, and a grpc.ServerStream.
type serverStream struct {
	*method
	call *rpc.Stream
	ctx  context.Context
	// base is ctx, but for what observers add.
	base handlerContext
	in   reader
	// received is set by the first message.
	received bool
	// together is set if all of the reply goes in the last message.
	together bool

	// mu guards the rest. Any goroutine may set a header or a trailer.
	mu              sync.Mutex
	header, trailer metadata.MD
	// sent is set by the first message.
	headerSent, sent bool
	// out is nil once the call has ended.
	out *buffer
	// broken is a message that could not be sent or read. It is the call's status, whatever the handler says.
	broken error
}

func (m *method) serve(call *rpc.Stream) error {
	s := &serverStream{method: m, call: call, in: reader{source: call}, out: newBuffer()}
	header, err := s.start()
	if err != nil {
		return s.finish(err)
	}
	observers := m.server.observers
	s.base.Context, s.base.stream, s.base.header = call.Context(), s, header
	s.ctx = observers.tag(&s.base, stats.RPCTagInfo{FullMethodName: m.fullName})
	if len(observers) == 0 {
		return s.finish(s.handle())
	}

	began := time.Now()
	observers.tell(s.ctx, func() stats.RPCStats {
		return &stats.InHeader{FullMethod: m.fullName, Header: header.Copy(), RemoteAddr: s.peer().Addr, LocalAddr: m.server.local}
	})
	observers.tell(s.ctx, func() stats.RPCStats {
		return &stats.Begin{BeginTime: began, IsClientStream: m.IsClientStream, IsServerStream: m.IsServerStream}
	})
	err = errPanicked
	defer observers.tell(s.ctx, func() stats.RPCStats { return &stats.End{BeginTime: began, EndTime: time.Now(), Error: err} })
	err = s.handle()
	return s.finish(err)
}

var errPanicked = status.Error(codes.Internal, "the handler panicked")

// start reads what comes before the first message.
func (s *serverStream) start() (metadata.MD, error) {
	if k, err := s.in.peek(); err != nil || k != kindStart {
		return nil, errMalformed
	}
	body := s.in.take()
	if len(body) < 2 || body[0] != version {
		return nil, errMalformed
	}
	s.together = body[1] != 0 || s.unary != nil
	if k, err := s.in.peek(); err != nil || k != kindHeader {
		return nil, errMalformed
	}
	return parseMetadata(s.in.take())
}

// handle returns nil or a status.
func (s *serverStream) handle() (err error) {
	switch server := s.server; {
	case s.unary != nil:
		var reply any
		if reply, err = s.unary(s.service, s.ctx, s.RecvMsg, server.unary); err == nil {
			err = s.SendMsg(reply)
		}
	case server.stream != nil:
		info := &grpc.StreamServerInfo{FullMethod: s.fullName, IsClientStream: s.IsClientStream, IsServerStream: s.IsServerStream}
		err = server.stream(s.service, s, info, s.stream)
	default:
		err = s.stream(s.service, s)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil {
		return s.broken
	}
	if _, ok := status.FromError(err); !ok {
		return status.FromContextError(err).Err()
	}
	return err
}

// finish sends the trailer and the status.
func (s *serverStream) finish(result error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.header) > 0 {
		result = cmp.Or(s.addHeader(), result)
	}
	out := s.out
	defer out.free()
	if s.out = nil; len(s.trailer) > 0 {
		result = cmp.Or(out.addMetadata(kindTrailer, s.trailer), result)
	}
	if result != nil {
		out.addStatus(status.Convert(result))
	}
	if s.ctx != nil {
		s.server.observers.tell(s.ctx, func() stats.RPCStats { return &stats.OutTrailer{Trailer: s.trailer.Copy()} })
	}
	return s.call.SendAndClose(out.bytes)
}

var errHeaderSent = status.Error(codes.Internal, "srcpgrpc: the header has been sent already")

func (s *serverStream) Context() context.Context { return s.ctx }

func (s *serverStream) SetHeader(md metadata.MD) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(md) > 0 && (s.headerSent || s.out == nil) {
		return errHeaderSent
	}
	s.header = metadata.Join(s.header, md)
	return nil
}

func (s *serverStream) SendHeader(md metadata.MD) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.headerSent || s.out == nil {
		return errHeaderSent
	}
	s.header = metadata.Join(s.header, md)
	if err := s.addHeader(); err != nil {
		return err
	}
	return s.flush()
}

func (s *serverStream) SetTrailer(md metadata.MD) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trailer = metadata.Join(s.trailer, md)
}

// addHeader does nothing the second time. It needs the lock.
func (s *serverStream) addHeader() error {
	if s.headerSent {
		return nil
	}
	s.headerSent = true
	s.server.observers.tell(s.ctx, func() stats.RPCStats { return &stats.OutHeader{Header: s.header.Copy()} })
	return s.out.addMetadata(kindHeader, s.header)
}

// flush needs the lock, and keeps it while the client is not reading.
func (s *serverStream) flush() error {
	if s.together {
		return nil
	}
	err := s.call.Send(s.out.bytes)
	if s.out.bytes = s.out.bytes[:0]; err != nil {
		return s.ended()
	}
	return nil
}

// ended says why the call is over.
func (s *serverStream) ended() error {
	return statusOf(s.ctx, cmp.Or(context.Cause(s.call.Context()), context.Canceled))
}

func (s *serverStream) SendMsg(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.out == nil {
		return s.ended()
	}
	if s.together && s.sent {
		s.broken = status.Error(codes.Internal, "cardinality violation: the client expects one message")
		return s.broken
	}
	err, size := s.addHeader(), 0
	if err == nil {
		size, err = s.out.addMessage(message, s.server.limits.send)
	}
	if s.sent = true; err != nil {
		s.broken = err
	} else if err = s.flush(); err == nil {
		s.server.observers.sent(s.ctx, false, message, size)
	}
	return err
}

func (s *serverStream) RecvMsg(message any) error {
	k, err := s.in.peek()
	switch {
	case isEOF(err) && !s.IsClientStream && !s.received:
		return s.fail(status.Error(codes.Internal, "cardinality violation: received no request message from non-client-streaming RPC"))
	case isEOF(err):
		return io.EOF
	case err != nil:
		return statusOf(s.ctx, err)
	case k != kindMessage:
		return s.fail(errMalformed)
	}
	body := s.in.take()
	if err := parseMessage(body, message, s.server.limits.receive); err != nil {
		return s.fail(err)
	}
	s.received = true
	s.server.observers.received(s.ctx, false, message, len(body))
	return nil
}

func (s *serverStream) fail(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = err
	return err
}

// transportStream is the same call as a grpc.ServerTransportStream, through which grpc.SetHeader and its like find it.
type transportStream serverStream

func (t *transportStream) Method() string                  { return t.fullName }
func (t *transportStream) SetHeader(md metadata.MD) error  { return (*serverStream)(t).SetHeader(md) }
func (t *transportStream) SendHeader(md metadata.MD) error { return (*serverStream)(t).SendHeader(md) }

func (t *transportStream) SetTrailer(md metadata.MD) error {
	(*serverStream)(t).SetTrailer(md)
	return nil
}
