package srcpgrpc

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/srcp/srcp/srcp"
	"github.com/srcp/srcp/srcp/rpc"
)

// readyPoll is the pause before a call with WaitForReady tries again, after package rpc has given up.
const readyPoll = 100 * time.Millisecond

// clientCall is what a client's unary calls and its streams have in common.
type clientCall struct {
	conn    *ClientConn
	ctx     context.Context
	method  string
	desc    grpc.StreamDesc
	options callOptions
	// began is zero unless observers have been told of the call.
	began time.Time
	peer  srcp.Session

	// These belong to the receiver. header is nil for an empty one too, which saves an allocation.
	in              reader
	hasHeader       bool
	header, trailer metadata.MD
}

// begin adds what comes before the first message.
func (c *clientCall) begin(out *buffer, together bool, options []grpc.CallOption) error {
	if err := c.options.apply(options); err != nil {
		return err
	}
	if observers := c.conn.observers; len(observers) > 0 {
		failFast := !c.options.waitForReady
		c.ctx, c.began = observers.tag(c.ctx, stats.RPCTagInfo{FullMethodName: c.method, FailFast: failFast}), time.Now()
		observers.tell(c.ctx, func() stats.RPCStats {
			return &stats.Begin{Client: true, BeginTime: c.began, FailFast: failFast, IsClientStream: c.desc.ClientStreams, IsServerStream: c.desc.ServerStreams}
		})
	}
	md, _ := metadata.FromOutgoingContext(c.ctx)
	md, err := c.addCredentials(md)
	if err != nil {
		return err
	}
	c.conn.observers.tell(c.ctx, func() stats.RPCStats {
		return &stats.OutHeader{Client: true, Header: md.Copy(), FullMethod: c.method, Authority: c.conn.target}
	})
	out.addStart(together)
	return out.addMetadata(kindHeader, md)
}

func (c *clientCall) addCredentials(md metadata.MD) (metadata.MD, error) {
	all := c.conn.credentials
	if c.options.credentials != nil {
		all = append(slices.Clip(all), c.options.credentials)
	}
	for _, creds := range all {
		if creds.RequireTransportSecurity() && credentials.CheckSecurityLevel(c.conn.auth, credentials.PrivacyAndIntegrity) != nil {
			return nil, status.Error(codes.Unauthenticated, "srcpgrpc: these credentials need a secure connection: give the srcp.Config a key or TLS")
		}
		ctx := credentials.NewContextWithRequestInfo(c.ctx, credentials.RequestInfo{Method: c.method, AuthInfo: c.conn.auth})
		audience := "https://" + strings.TrimSuffix(c.conn.target, ":443") + c.method[:max(0, strings.LastIndex(c.method, "/"))]
		pairs, err := creds.GetRequestMetadata(ctx, audience)
		if _, ok := status.FromError(err); !ok {
			err = status.Errorf(codes.Unauthenticated, "transport: per-RPC creds failed due to error: %v", err)
		}
		if err != nil {
			return nil, err
		}
		md = metadata.Join(md, metadata.New(pairs))
	}
	return md, nil
}

// client returns an rpc.Client with the call's limit on replies.
func (c *clientCall) client() *rpc.Client {
	if c.options.receive == defaultLimits.receive {
		return c.conn.calls
	}
	return c.conn.calls.Limit(c.options.outer())
}

// waitsFor reports whether to try again after err, for a call that is to wait for its server.
func (c *clientCall) waitsFor(err error) bool {
	if !c.options.waitForReady || !errors.Is(err, rpc.ErrNotRun) || status.Code(statusOf(c.ctx, err)) != codes.Unavailable {
		return false
	}
	c.pause(readyPoll)
	return true
}

func (c *clientCall) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	}
}

func (c *clientCall) unary(out, in *buffer, request, reply any, options []grpc.CallOption) error {
	if err := c.begin(out, true, options); err != nil {
		return err
	}
	size, err := out.addMessage(request, c.options.send)
	if err != nil {
		return err
	}
	c.conn.observers.sent(c.ctx, true, request, size)
	for again := true; again; again = err != nil && c.waitsFor(err) {
		c.in.rest, c.peer, err = c.client().CallPeer(c.ctx, c.method, out.bytes, in.bytes)
	}
	if err != nil {
		return err
	}
	in.bytes = c.in.rest
	if err := c.receiveHeader(); err != nil {
		return err
	}
	return c.receiveOnly(reply)
}

// ownHeader is nil only if the server has ended the call without one.
func (c *clientCall) ownHeader() metadata.MD {
	if !c.hasHeader {
		return nil
	}
	return c.header.Copy()
}

// receiveHeader takes the header, if there is one. It is called once, before receive.
func (c *clientCall) receiveHeader() error {
	k, err := c.in.peek()
	if isEOF(err) {
		return nil
	}
	if err == nil && k == kindHeader {
		c.hasHeader = true
		c.header, err = parseMetadata(c.in.take())
		c.conn.observers.tell(c.ctx, func() stats.RPCStats { return &stats.InHeader{Client: true, Header: c.header.Copy()} })
	}
	return err
}

// receive returns io.EOF at a good end. If message is nil, a further message is an error.
func (c *clientCall) receive(message any) (err error) {
	for err == nil {
		var k kind
		if k, err = c.in.peek(); err != nil {
			break
		}
		switch body := c.in.take(); {
		case k == kindMessage && message == nil:
			return status.Error(codes.Internal, "cardinality violation: expected <EOF> for non server-streaming RPCs, but received another message")
		case k == kindMessage:
			if err = parseMessage(body, message, c.options.receive); err == nil {
				c.conn.observers.received(c.ctx, true, message, len(body))
			}
			return err
		case k == kindTrailer:
			c.trailer, err = parseMetadata(body)
		case k == kindStatus:
			return parseStatus(body)
		default:
			return errMalformed
		}
	}
	return err
}

// receiveOnly receives a call's one message, and its status.
func (c *clientCall) receiveOnly(message any) error {
	switch err := c.receive(message); {
	case isEOF(err):
		return status.Error(codes.Internal, "cardinality violation: received no response message from non-server-streaming RPC")
	case err != nil:
		return err
	}
	if err := c.receive(nil); !isEOF(err) {
		return err
	}
	return nil
}

// finish returns err as a status, and tells the call's options and observers. Only the goroutine that
// receives may set receiver, which makes it hand over the header and the trailer too.
func (c *clientCall) finish(err error, receiver bool) error {
	if err != nil {
		err = statusOf(c.ctx, err)
	}
	var trailer metadata.MD
	if receiver {
		trailer = c.trailer
		c.fillOptions()
	}
	for _, option := range c.options.list {
		if o, ok := option.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
	if !c.began.IsZero() {
		c.conn.observers.tell(c.ctx, func() stats.RPCStats { return &stats.InTrailer{Client: true, Trailer: trailer.Copy()} })
		c.conn.observers.tell(c.ctx, func() stats.RPCStats {
			return &stats.End{Client: true, BeginTime: c.began, EndTime: time.Now(), Trailer: trailer, Error: err}
		})
	}
	return err
}

func (c *clientCall) fillOptions() {
	for _, option := range c.options.list {
		switch o := option.(type) {
		case grpc.HeaderCallOption:
			*o.HeaderAddr = c.ownHeader()
		case grpc.TrailerCallOption:
			*o.TrailerAddr = c.trailer
		case grpc.PeerCallOption:
			if c.peer != (srcp.Session{}) {
				*o.PeerAddr = peerAt(c.peer, c.conn.auth)
			}
		}
	}
}
