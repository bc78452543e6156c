package srcpgrpc

import (
	"context"
	"time"

	"google.golang.org/grpc/stats"
)

// observers are the stats handlers of a client or a server.
type observers []stats.Handler

func (o observers) tag(ctx context.Context, info stats.RPCTagInfo) context.Context {
	for _, h := range o {
		ctx = h.TagRPC(ctx, new(info))
	}
	return ctx
}

// tell makes the event only if someone is to be told of it.
func (o observers) tell(ctx context.Context, event func() stats.RPCStats) {
	for _, h := range o {
		h.HandleRPC(ctx, event())
	}
}

func (o observers) received(ctx context.Context, client bool, message any, size int) {
	o.tell(ctx, func() stats.RPCStats {
		return &stats.InPayload{Client: client, Payload: message, Length: size, CompressedLength: size, WireLength: recordHead + size, RecvTime: time.Now()}
	})
}

func (o observers) sent(ctx context.Context, client bool, message any, size int) {
	o.tell(ctx, func() stats.RPCStats {
		return &stats.OutPayload{Client: client, Payload: message, Length: size, CompressedLength: size, WireLength: recordHead + size, SentTime: time.Now()}
	})
}
