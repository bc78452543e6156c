package srcpgrpc

import (
	"cmp"
	"math"
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/srcp/srcp/srcp/rpc"
)

// ServerOption is like grpc.ServerOption, whose values no other package can read.
type ServerOption func(*Server)

// UnaryInterceptor adds interceptors. The first is the outermost.
func UnaryInterceptor(interceptors ...grpc.UnaryServerInterceptor) ServerOption {
	return func(s *Server) {
		for _, i := range interceptors {
			s.unary = chainUnaryServer(s.unary, i)
		}
	}
}

// StreamInterceptor is UnaryInterceptor for streams.
func StreamInterceptor(interceptors ...grpc.StreamServerInterceptor) ServerOption {
	return func(s *Server) {
		for _, i := range interceptors {
			s.stream = chainStreamServer(s.stream, i)
		}
	}
}

// StatsHandler adds a stats handler, such as OpenTelemetry's. It is told of calls, but not of connections.
func StatsHandler(h stats.Handler) ServerOption {
	return func(s *Server) { s.observers = append(s.observers, h) }
}

// MaxRecvMsgSize limits the size of a request. The default is 4 MiB.
func MaxRecvMsgSize(bytes int) ServerOption { return func(s *Server) { s.limits.receive = bytes } }

// MaxSendMsgSize limits the size of a reply. The default is 2 GiB.
func MaxSendMsgSize(bytes int) ServerOption { return func(s *Server) { s.limits.send = bytes } }

// MaxConcurrentStreams is rpc.ServerConfig's MaxCalls. Further calls fail with ResourceExhausted.
func MaxConcurrentStreams(calls uint32) ServerOption {
	return func(s *Server) { s.config.MaxCalls = int(min(calls, math.MaxInt32)) }
}

// MaxHandlers limits the handlers that run at once, as rpc.ServerConfig's MaxHandlers does.
func MaxHandlers(handlers int) ServerOption {
	return func(s *Server) { s.config.MaxHandlers = handlers }
}

// MaxMemory limits the bytes of messages held, as rpc.ServerConfig's MaxMemory does.
func MaxMemory(bytes int) ServerOption { return func(s *Server) { s.config.MaxMemory = bytes } }

// DialOption is like grpc.DialOption, whose values no other package can read.
type DialOption func(*ClientConn)

// WithUnaryInterceptor adds interceptors. The first is the outermost. The *grpc.ClientConn
// that they are given knows the Target, and can make no calls.
func WithUnaryInterceptor(interceptors ...grpc.UnaryClientInterceptor) DialOption {
	return func(c *ClientConn) { c.unary = append(c.unary, interceptors...) }
}

// WithStreamInterceptor is WithUnaryInterceptor for streams.
func WithStreamInterceptor(interceptors ...grpc.StreamClientInterceptor) DialOption {
	return func(c *ClientConn) { c.stream = append(c.stream, interceptors...) }
}

// WithStatsHandler is StatsHandler for a client.
func WithStatsHandler(h stats.Handler) DialOption {
	return func(c *ClientConn) { c.observers = append(c.observers, h) }
}

// WithPerRPCCredentials adds credentials to every call. Those that require transport security need a key or TLS.
func WithPerRPCCredentials(creds credentials.PerRPCCredentials) DialOption {
	return func(c *ClientConn) { c.credentials = append(c.credentials, creds) }
}

// WithDefaultCallOptions puts options before each call's own.
func WithDefaultCallOptions(options ...grpc.CallOption) DialOption {
	return func(c *ClientConn) { c.defaults = append(c.defaults, options...) }
}

// limits are the sizes of the largest messages.
type limits struct{ receive, send int }

var defaultLimits = limits{receive: rpc.DefaultMaxMessage, send: math.MaxInt32}

// outer is the MaxMessage that lets the largest message arrive, with the metadata that may come beside it.
func (l limits) outer() int {
	return min(max(l.receive, 0), math.MaxInt32-3*maxMetadata) + 3*maxMetadata
}

// callOptions are what a call's grpc.CallOptions come to.
type callOptions struct {
	limits
	waitForReady bool
	credentials  credentials.PerRPCCredentials
	// list is kept for the options that take results.
	list []grpc.CallOption
}

func (o *callOptions) apply(list []grpc.CallOption) error {
	o.limits, o.list = defaultLimits, list
	for _, option := range list {
		switch option := option.(type) {
		case grpc.StaticMethodCallOption, grpc.EmptyCallOption, grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption:
		case grpc.FailFastCallOption:
			o.waitForReady = !option.FailFast
		case grpc.MaxRecvMsgSizeCallOption:
			o.receive = option.MaxRecvMsgSize
		case grpc.MaxSendMsgSizeCallOption:
			o.send = option.MaxSendMsgSize
		case grpc.PerRPCCredsCallOption:
			o.credentials = option.Creds
		default:
			if !changesNothing(option) {
				return status.Errorf(codes.Unimplemented, "srcpgrpc does not support the call option %T", option)
			}
		}
	}
	return nil
}

// changesNothing reports whether an option asks for what is done anyway, or is not gRPC's. Those of
// other packages embed grpc.EmptyCallOption, and are for their own interceptors to read.
func changesNothing(option grpc.CallOption) bool {
	switch option := option.(type) {
	case grpc.ContentSubtypeCallOption:
		return cmp.Or(option.ContentSubtype, "proto") == "proto"
	case grpc.CompressorCallOption:
		return cmp.Or(option.CompressorType, "identity") == "identity"
	}
	t := reflect.TypeOf(option)
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t != nil && t.PkgPath() != reflect.TypeFor[grpc.EmptyCallOption]().PkgPath()
}
