package srcpgrpc

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// handlerContext makes gRPC's values when one is first asked for. They are half of a call's allocations.
type handlerContext struct {
	context.Context
	stream *serverStream
	header metadata.MD

	once   sync.Once
	values context.Context
}

func (c *handlerContext) Value(key any) any {
	c.once.Do(func() {
		ctx := peer.NewContext(metadata.NewIncomingContext(c.Context, c.header), c.stream.peer())
		c.values = grpc.NewContextWithServerTransportStream(ctx, (*transportStream)(c.stream))
	})
	return c.values.Value(key)
}

func (s *serverStream) peer() *peer.Peer {
	p := peerAt(s.call.Session(), s.server.auth)
	p.LocalAddr = s.server.local
	return &p
}
