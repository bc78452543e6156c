package srcpgrpc

import (
	"context"
	"slices"

	"google.golang.org/grpc"
)

// chainUnaryServer puts inner inside outer, which may be nil.
func chainUnaryServer(outer, inner grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	if outer == nil {
		return inner
	}
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return outer(ctx, request, info, func(ctx context.Context, request any) (any, error) { return inner(ctx, request, info, handler) })
	}
}

func chainStreamServer(outer, inner grpc.StreamServerInterceptor) grpc.StreamServerInterceptor {
	if outer == nil {
		return inner
	}
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return outer(service, stream, info, func(service any, stream grpc.ServerStream) error { return inner(service, stream, info, handler) })
	}
}

func chainUnaryClient(interceptors []grpc.UnaryClientInterceptor, invoker grpc.UnaryInvoker) grpc.UnaryInvoker {
	for _, interceptor := range slices.Backward(interceptors) {
		next := invoker
		invoker = func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, options ...grpc.CallOption) error {
			return interceptor(ctx, method, request, reply, cc, next, options...)
		}
	}
	return invoker
}

func chainStreamClient(interceptors []grpc.StreamClientInterceptor, streamer grpc.Streamer) grpc.Streamer {
	for _, interceptor := range slices.Backward(interceptors) {
		next := streamer
		streamer = func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
			return interceptor(ctx, desc, cc, method, next, options...)
		}
	}
	return streamer
}
