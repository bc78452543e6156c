package srcpgrpc

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

// ClientConn makes calls to one of this package's Servers. It is safe for concurrent use.
type ClientConn struct {
	target      string
	calls       *rpc.Client
	auth        credentials.AuthInfo
	unary       []grpc.UnaryClientInterceptor
	stream      []grpc.StreamClientInterceptor
	observers   observers
	credentials []credentials.PerRPCCredentials
	defaults    []grpc.CallOption

	// invoker and streamer include the interceptors. placeholder is the connection that those are given, or nil if there are none.
	invoker     grpc.UnaryInvoker
	streamer    grpc.Streamer
	placeholder *grpc.ClientConn
}

var _ grpc.ClientConnInterface = (*ClientConn)(nil)

// NewClient returns a client of the server at "host:port". It connects with its first call.
func NewClient(target string, config srcp.Config, options ...DialOption) (*ClientConn, error) {
	c := &ClientConn{target: target}
	for _, apply := range options {
		apply(c)
	}
	if err := new(callOptions).apply(c.defaults); err != nil {
		return nil, err
	}
	var err error
	if c.calls, err = rpc.NewClient(target, rpc.ClientConfig{Network: config, MaxMessage: defaultLimits.outer()}); err != nil {
		return nil, err
	}
	c.auth, c.invoker, c.streamer = authInfo(c.calls.Encrypted()), chainUnaryClient(c.unary, c.invoke), chainStreamClient(c.stream, c.open)
	if len(c.unary)+len(c.stream) > 0 {
		c.placeholder, err = grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(refuseToDial))
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func refuseToDial(context.Context, string) (net.Conn, error) {
	return nil, errors.New("srcpgrpc: an interceptor must call its invoker, and not the grpc.ClientConn")
}

// Target returns the server's address as it was given.
func (c *ClientConn) Target() string { return c.target }

// Stats returns a snapshot of the client's endpoint.
func (c *ClientConn) Stats() srcp.Stats { return c.calls.Stats() }

// Close ends the calls in progress with the code Canceled.
func (c *ClientConn) Close() error {
	if c.placeholder != nil {
		_ = c.placeholder.Close() // It fails only the second time, as the next does.
	}
	return c.calls.Close()
}

// Invoke implements grpc.ClientConnInterface.
func (c *ClientConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return c.invoker(ctx, method, request, reply, c.placeholder, c.withDefaults(options)...)
}

// NewStream implements grpc.ClientConnInterface.
func (c *ClientConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.streamer(ctx, desc, c.placeholder, method, c.withDefaults(options)...)
}

func (c *ClientConn) withDefaults(options []grpc.CallOption) []grpc.CallOption {
	if len(c.defaults) == 0 {
		return options
	}
	return slices.Concat(c.defaults, options)
}

func (c *ClientConn) invoke(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, options ...grpc.CallOption) error {
	u, _ := unaryCalls.Get().(*unaryCall)
	u.clientCall, u.request.bytes = clientCall{conn: c, ctx: ctx, method: method}, u.request.bytes[:0]
	err := u.finish(u.unary(&u.request, &u.reply, request, reply, options), true)
	u.clientCall = clientCall{}
	unaryCalls.Put(u)
	return err
}

// unaryCall is the memory for a unary call, which the program never sees.
type unaryCall struct {
	clientCall
	request, reply buffer
}

var unaryCalls = sync.Pool{New: func() any { return new(unaryCall) }}

func (c *ClientConn) open(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &clientStream{clientCall: clientCall{conn: c, ctx: ctx, method: method, desc: *desc}}
	if err := s.open(options); err != nil {
		return nil, s.finish(err, true)
	}
	return s, nil
}
